#include "cpu/pointwise/microkernels/look_up.h"

#include "platform/cpu_features.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/microkernels/look_up.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// A shuffle reads 16 entries, by a byte's low four bits. Each higher bit chooses between two
/// halves of the table.
template <int entries, class Tag>
HWY_INLINE hn::Vec<Tag> pick_entries(Tag tag, const std::uint8_t* table, hn::Vec<Tag> bytes) {
  if constexpr (entries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(tag, table), bytes & hn::Set(tag, 15));
  } else {
    constexpr int half = entries / 2;
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(tag, half)),
                          pick_entries<half>(tag, table + half, bytes),
                          pick_entries<half>(tag, table, bytes));
  }
}

/// From `first` on, as far as whole vectors go. Returns where that is.
template <class Tag>
HWY_INLINE std::int64_t look_up_vectors(Tag tag, const std::uint8_t* table,
                                        const std::uint8_t* bytes, std::uint8_t* results,
                                        std::int64_t first, std::int64_t end) {
  constexpr std::int64_t width = hn::MaxLanes(Tag());
  for (; first + width <= end; first += width) {
    hn::StoreU(pick_entries<256>(tag, table, hn::LoadU(tag, bytes + first)), tag, results + first);
  }
  return first;
}

void look_up_tile(const std::uint8_t* table, Extent extent, const ConstTile& bytes,
                  const Tile& result) {
  const std::int64_t stride = bytes.column_stride;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* indices = bytes.row<std::uint8_t>(row);
    auto* results = result.row<std::uint8_t>(row);
    std::int64_t column = 0;

#if HWY_TARGET != HWY_SCALAR
    if (stride == 1) {
      // The narrower vectors are for rows of a few channels.
      column = look_up_vectors(hn::ScalableTag<std::uint8_t>(), table, indices, results, column,
                               extent.columns);
      column = look_up_vectors(hn::FixedTag<std::uint8_t, 16>(), table, indices, results, column,
                               extent.columns);
    }
#endif

    for (; column < extent.columns; ++column) {
      results[column] = table[indices[column * stride]];
    }
  }
}

#if HWY_TARGET == HWY_AVX3

/// With VBMI, a permutation reads 128 entries. It is in assembly, since the intrinsic would need a
/// target of its own.
void permute_tile(const std::uint8_t* table, Extent extent, const ConstTile& given,
                  const Tile& target) {
  if (given.column_stride != 1) {
    look_up_tile(table, extent, given, target);
    return;
  }

  const hn::ScalableTag<std::uint8_t> tag;
  constexpr std::int64_t width = hn::MaxLanes(tag);
  const std::array quarters = {hn::LoadU(tag, table), hn::LoadU(tag, table + width),
                               hn::LoadU(tag, table + 2 * width),
                               hn::LoadU(tag, table + 3 * width)};

  const auto pick = [&](hn::Vec<decltype(tag)> indices) HWY_ATTR {
    auto low = indices;
    auto high = indices;
    asm("vpermi2b %2, %1, %0" : "+v"(low.raw) : "v"(quarters[0].raw), "v"(quarters[1].raw));
    asm("vpermi2b %2, %1, %0" : "+v"(high.raw) : "v"(quarters[2].raw), "v"(quarters[3].raw));
    return hn::IfThenElse(hn::TestBit(indices, hn::Set(tag, 128)), high, low);
  };

  const ConstTile bytes = given;
  const Tile result = target;
  const std::int64_t whole = extent.columns / width * width;
  const auto rest = hn::FirstN(tag, extent.columns - whole);

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* indices = bytes.row<std::uint8_t>(row);
    auto* results = result.row<std::uint8_t>(row);

    for (std::int64_t column = 0; column < whole; column += width) {
      hn::StoreU(pick(hn::LoadU(tag, indices + column)), tag, results + column);
    }
    if (whole < extent.columns) {
      hn::BlendedStore(pick(hn::MaskedLoad(rest, tag, indices + whole)), rest, tag,
                       results + whole);
    }
  }
}

#endif

LookUpRoutine find_look_up_routine() {
#if HWY_TARGET == HWY_AVX3
  if (extensions().avx512_byte_permutes) {
    return permute_tile;
  }
#endif
  return look_up_tile;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_look_up_routine);

LookUpRoutine look_up_routine() {
  return HWY_DYNAMIC_DISPATCH(find_look_up_routine)();
}

}  // namespace headrace::cpu::simd
#endif
