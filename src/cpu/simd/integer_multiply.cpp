#include "cpu/simd/integer_multiply.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/integer_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using Sums = hn::Vec<Integers>;

/// With the weights and the factor, the sums fit 32 registers on AVX-512, and 16 elsewhere.
constexpr std::int64_t tile_rows = 4;
constexpr std::int64_t tile_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr std::int64_t panel_columns = tile_vectors * lanes;

/// Adds to each lane the products of its column's two weights with the two halves of `pair`.
HWY_INLINE Sums add_products(Sums sums, std::int32_t pair, const std::int8_t* weights) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // On these targets it is one instruction, which keeps the order and leaves `unused` alone.
  const hn::Repartition<std::int16_t, Integers> halves;
  const hn::Rebind<std::int8_t, decltype(halves)> bytes;
  Sums unused = hn::Zero(Integers());
  return hn::ReorderWidenMulAccumulate(Integers(), hn::BitCast(halves, hn::Set(Integers(), pair)),
                                       hn::PromoteTo(halves, hn::LoadU(bytes, weights)), sums,
                                       unused);
#else
  const hn::Rebind<std::int16_t, Integers> byte_pairs;
  const Sums both = hn::PromoteTo(
      Integers(), hn::LoadU(byte_pairs, reinterpret_cast<const std::int16_t*>(weights)));
  const Sums first = hn::ShiftRight<24>(hn::ShiftLeft<24>(both));
  const Sums second = hn::ShiftRight<8>(both);
  return sums + first * hn::Set(Integers(), static_cast<std::int16_t>(pair)) +
         second * hn::Set(Integers(), pair >> 16);
#endif
}

template <std::int64_t rows>
void multiply_tile(const IntegerProduct& product, std::int64_t first_row) {
  const std::int64_t depth = product.depth;
  const std::int16_t* left = product.left + first_row * depth;

  Sums sums[rows * tile_vectors];  // NOLINT(modernize-avoid-c-arrays): as for `Vectors`
#pragma GCC unroll 16
  for (Sums& sum : sums) {
    sum = hn::Zero(Integers());
  }

  const auto add_steps = [&](std::int64_t step, std::size_t count) HWY_ATTR {
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
      std::int32_t pair = 0;
      std::memcpy(&pair, left + index / tile_vectors * depth + step, count * sizeof(*left));
      sums[index] =  // NOLINT(modernize-avoid-c-arrays): it takes the capture for a declaration
          add_products(sums[index], pair,
                       product.panel + step * panel_columns + index % tile_vectors * 2 * lanes);
    }
  };

  for (std::int64_t step = 0; step + 1 < depth; step += 2) {
    add_steps(step, 2);
  }
  if (depth % 2 != 0) {
    add_steps(depth - 1, 1);
  }

  std::array<std::int32_t, rows * panel_columns> tile;
#pragma GCC unroll 16
  for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
    hn::StoreU(sums[index], Integers(), tile.data() + index * lanes);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    std::copy_n(tile.data() + row * panel_columns, product.extent.columns,
                product.result + (first_row + row) * product.result_stride);
  }
}

void multiply_integers(const IntegerProduct& product) {
  std::int64_t row = 0;
  for (; row + tile_rows <= product.extent.rows; row += tile_rows) {
    multiply_tile<tile_rows>(product, row);
  }
  for (; row < product.extent.rows; ++row) {
    multiply_tile<1>(product, row);
  }
}

const IntegerMultiplier* find_integer_multiplier() {
  static constexpr IntegerMultiplier found{panel_columns, multiply_integers};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_integer_multiplier);

const IntegerMultiplier& integer_multiplier() {
  return *HWY_DYNAMIC_DISPATCH(find_integer_multiplier)();
}

}  // namespace headrace::cpu::simd
#endif
