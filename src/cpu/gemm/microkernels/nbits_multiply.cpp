#include "cpu/gemm/microkernels/nbits_multiply.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/nbits_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/block_panel-inl.h"
#include "cpu/gemm/microkernels/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t row_bytes = panel_columns * float_bytes;

/// More sums than those of this many rows would push the scales out of the registers.
constexpr std::int64_t most_rows = 4;

/// How far ahead the weights are prefetched: a page, at whose end the processor stops by itself.
constexpr std::int64_t stream_distance_bytes = 4 << 10;

/// Reads the number at one place of each word as a float, without shifting or converting it. Its
/// bits stay in the fraction, under an exponent that gives the lowest of them the value 1.
struct Place {
  HWY_INLINE Place(std::int64_t bits, std::int64_t lowest_bit)
      : mask(hn::BitCast(Floats(), hn::Set(Integers(), ((1 << bits) - 1) << lowest_bit))),
        base(splat(static_cast<float>(1 << (23 - lowest_bit)))) {}

  /// The number plus `base`.
  HWY_INLINE Vector read(IntegerVector words) const {
    return hn::OrAnd(base, mask, hn::BitCast(Floats(), words));
  }

  Vector mask;
  Vector base;
};

/// Calls `visit(step, vector, weights)` for each vector of each of a panel's first `depth` rows.
template <class Visitor>
HWY_INLINE void for_each_weight(const BlockPanel& panel, std::int64_t depth, const Visitor& visit) {
  const BlockFormat format = panel.format;
  const std::int64_t numbers_per_word = format.numbers_per_word();
  const Place even(format.bits, 0);
  const Place odd(format.bits, format.bits);
  const IntegerVector pair_bits = hn::Set(Integers(), static_cast<std::int32_t>(2 * format.bits));
  const std::int64_t parameter_bytes = panel_columns * format.parameter_bytes();
  const std::byte* next = panel.blocks;

  for (std::int64_t step = 0; step < depth;) {
    Vectors<tile_vectors> scales;
    Vectors<tile_vectors> even_zeros;
    Vectors<tile_vectors> odd_zeros;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
      const Vector zeros = hn::ConvertTo(Floats(), load_zero_points(format, next, vector * lanes));

      scales[vector] = load_scales(format, next, vector * lanes);
      even_zeros[vector] = zeros + even.base;
      odd_zeros[vector] = zeros + odd.base;
    }
    for (std::int64_t line = 0; line < parameter_bytes; line += cache_line_bytes) {
      __builtin_prefetch(next + line + stream_distance_bytes);
    }
    next += parameter_bytes;

    for (const std::int64_t block_end = std::min(step + format.block_size, depth);
         step < block_end;) {
      IntegerVectors<tile_vectors> words;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
        words[vector] = load_elements(reinterpret_cast<const std::int32_t*>(next) + vector * lanes);
      }
      for (std::int64_t line = 0; line < row_bytes; line += cache_line_bytes) {
        __builtin_prefetch(next + line + stream_distance_bytes);
      }
      next += row_bytes;

      for (const std::int64_t word_end = std::min(step + numbers_per_word, depth); step < word_end;
           step += 2) {
#pragma GCC unroll 4
        for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
          visit(step, vector, (even.read(words[vector]) - even_zeros[vector]) * scales[vector]);
        }
        if (step + 1 == depth) {
          return;
        }

#pragma GCC unroll 4
        for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
          visit(step + 1, vector, (odd.read(words[vector]) - odd_zeros[vector]) * scales[vector]);
          words[vector] = words[vector] >> pair_bits;
        }
      }
    }
  }
}

void dequantize(const BlockPanel& panel, Extent extent, float* floats) {
  const std::int64_t width = next_multiple(extent.columns, lanes);

  for_each_weight(panel, extent.rows,
                  [=](std::int64_t step, std::int64_t vector, Vector weights) HWY_ATTR {
                    if (vector * lanes < width) {
                      store(weights, floats + step * width + vector * lanes);
                    }
                  });
}

template <std::int64_t rows>
void multiply_rows(const BlockPanel& panel, const PanelProduct& product) {
  const auto* left = reinterpret_cast<const float*>(product.left.data);
  const std::int64_t left_stride = product.left.stride / float_bytes;

  const SumTile<rows, tile_vectors, Whole> tile{};
  Vectors<rows * tile_vectors> sums;
  tile.fill(sums, 0);

  Vector* const first_sum = sums;
  for_each_weight(panel, product.depth,
                  [=](std::int64_t step, std::int64_t vector, Vector weights) HWY_ATTR {
#pragma GCC unroll 4
                    for (std::int64_t row = 0; row < rows; ++row) {
                      Vector& sum = first_sum[row * tile_vectors + vector];
                      sum = hn::MulAdd(splat(left[row * left_stride + step]), weights, sum);
                    }
                  });

  complete(tile, sums, product, 0);
}

template <std::size_t... index>
constexpr auto list_heights(std::index_sequence<index...> /*unused*/) {
  return std::array{multiply_rows<index + 1>...};
}

void multiply(const BlockPanel& panel, const PanelProduct& product) {
  static constexpr auto heights = list_heights(std::make_index_sequence<most_rows>());
  heights[product.extent.rows - 1](panel, product);
}

const NBitsMicroKernel* find_nbits_micro_kernel() {
  static constexpr NBitsMicroKernel found{dequantize, most_rows, multiply};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_nbits_micro_kernel);

const NBitsMicroKernel& nbits_micro_kernel() {
  return *HWY_DYNAMIC_DISPATCH(find_nbits_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
