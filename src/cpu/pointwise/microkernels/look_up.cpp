#include "cpu/pointwise/microkernels/look_up.h"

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

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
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

LookUpRoutine find_look_up_routine() {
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
