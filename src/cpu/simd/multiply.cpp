#include <algorithm>
#include <array>
#include <utility>

#include "cpu/simd/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The sums, one row of the panel and one element of the left operand fill the registers, of which
/// AVX-512 and NEON have 32, and the others 16.
constexpr std::int64_t tile_rows = 6;
constexpr std::int64_t tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// A narrow panel leaves registers for more rows. Past 12, their addresses would not fit.
constexpr std::int64_t tall_rows(std::int64_t vectors) {
  return HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
             ? tile_rows
             : std::min<std::int64_t>(tile_rows * tile_vectors / vectors, 12);
}

/// The most cache lines that a step of the depth prefetches. A low tile waits for memory, and must
/// ask for as much as it uses.
constexpr std::int64_t most_lines_per_step(std::int64_t rows) {
  return rows < tile_rows ? 4 : 2;
}

template <std::int64_t rows, std::int64_t vectors>
HWY_INLINE void prefetch_tile(const float* first, std::int64_t stride) {
#pragma GCC unroll 1
  for (std::int64_t row = 0; row < rows; ++row, first += stride) {
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < vectors * lanes;
         column += cache_line_bytes / float_bytes) {
      __builtin_prefetch(first + column, 0, 2);
    }
  }
}

/// Multiplies `rows` rows from `first_row` on. Each step of the depth prefetches `pace` more bytes
/// from `ahead`, so that the requests are spread evenly over the work.
template <std::int64_t rows, std::int64_t vectors>
void multiply_tile(const PanelProduct& product, std::int64_t first_row, const std::byte* ahead,
                   std::int64_t pace) {
  constexpr std::int64_t lines = most_lines_per_step(rows);
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t result_stride = product.result_stride;
  const float* left = product.left + first_row * left_stride;
  const float* panel = product.panel;
  float* result = product.result + first_row * result_stride;
  const Finish finish = product.finish.from(first_row, 0);

  if (product.has_far_result) {
    prefetch_tile<rows, vectors>(result, result_stride);
    for (const FinishStep& step : finish.steps) {
      if (step.row_stride != 0) {
        prefetch_tile<rows, vectors>(step.operand + finish.row * step.row_stride + finish.column,
                                     step.row_stride);
      }
    }
  }

  const SumTile<rows, vectors> tile{
      lanes_between(0, product.extent.columns - (vectors - 1) * lanes)};
  Vectors<rows * vectors> sums;
  tile.fill(sums, 0);

  for (const float* end = left + product.depth; left != end; ++left) {
    Vectors<vectors> weights;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      weights[vector] = load(panel + vector * lanes);
    }
    panel += vectors * lanes;

    // These branches cost nothing measurable, and a request that repeats a line costs 3%.
#pragma GCC unroll 4
    for (std::int64_t line = 0; line < lines; ++line) {
      if (pace > line * cache_line_bytes) {
        __builtin_prefetch(ahead + line * cache_line_bytes, 0, 2);
      }
    }
    ahead += pace;

#pragma GCC unroll 12
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector factor = splat(left[row * left_stride]);
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        Vector& sum = sums[row * vectors + vector];
        sum = hn::MulAdd(factor, weights[vector], sum);
      }
    }
  }

  for (const ConstTile& addend : product.addends) {
    tile.template combine<add>(sums, addend.row<float>(first_row), addend.row_stride / float_bytes);
  }
  tile.finish(sums, finish);
  tile.write(sums, result, result_stride);
}

/// The tile of that height, or for a greater one, the tall tile.
template <std::size_t index, std::int64_t vectors = index % tile_vectors + 1,
          std::int64_t height = index / tile_vectors + 1>
constexpr auto tile_at = multiply_tile<(height > tile_rows ? tall_rows(vectors) : height), vectors>;

template <std::size_t... index>
constexpr auto list_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{tile_at<index>...};
}

void multiply_panel(const PanelProduct& product) {
  static constexpr auto tiles =
      list_tiles(std::make_index_sequence<(tile_rows + 1) * tile_vectors>());

  const std::int64_t rows = product.extent.rows;
  const std::int64_t vectors = divide_up(product.extent.columns, lanes);
  const std::int64_t tall = tall_rows(vectors);

  const std::byte* ahead = product.upcoming.start;
  std::int64_t pace = 0;
  if (product.upcoming.bytes > 0) {
    const std::int64_t steps = std::max<std::int64_t>(product.depth, 1) * divide_up(rows, tall);
    pace = std::min(divide_up(product.upcoming.bytes, steps),
                    most_lines_per_step(rows) * cache_line_bytes);
  }

  for (std::int64_t row = 0; row < rows;) {
    // The last two tiles share their rows, since a very low one would wait for its own sums.
    const std::int64_t remaining = rows - row;
    std::int64_t height = tall;
    if (remaining != tall && remaining < tall + tile_rows - 2) {
      height = remaining <= tile_rows ? remaining : std::min(tile_rows, (remaining + 1) / 2);
    }

    tiles[(std::min(height, tile_rows + 1) - 1) * tile_vectors + vectors - 1](product, row, ahead,
                                                                              pace);
    ahead += pace * product.depth;
    row += height;
  }
}

const Multiplier* find_multiplier() {
  static constexpr Multiplier found{lanes, tile_rows, tile_vectors * lanes, multiply_panel};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_multiplier);

const Multiplier& multiplier() {
  return *HWY_DYNAMIC_DISPATCH(find_multiplier)();
}

}  // namespace headrace::cpu::simd
#endif
