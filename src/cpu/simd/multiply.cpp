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

constexpr bool is_baseline = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;

/// A narrow panel leaves registers for more rows, which hide the latency of their few sums. Past 8,
/// the rows' addresses would not fit.
constexpr std::int64_t tall_rows(std::int64_t vectors) {
  return vectors == tile_vectors || is_baseline ? tile_rows : 8;
}

/// The steps of the depth that share one round of counting and prefetching. With one, those took a
/// quarter of all instructions on AVX2.
constexpr std::int64_t round_steps = is_baseline ? 1 : 4;

/// The most that a step of the depth prefetches. A low tile waits for memory, and must ask for as
/// much as it uses.
constexpr std::int64_t most_bytes_per_step(std::int64_t rows) {
  return (rows < tile_rows ? 4 : 2) * cache_line_bytes;
}

/// Spreads the requests for some memory evenly over the work.
struct Prefetcher {
  const std::byte* ahead;
  std::int64_t round_bytes;

  HWY_INLINE void pass_round() {
#pragma GCC unroll 1
    for (std::int64_t done = 0; done < round_bytes; done += cache_line_bytes) {
      __builtin_prefetch(ahead + done, 0, 2);
    }
    ahead += round_bytes;
  }
};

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

/// Without this, GCC moves the sums from register to register between steps, and spills some.
HWY_INLINE void hold_in_place([[maybe_unused]] Vector& sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("" : "+v"(sum.raw));
#endif
}

/// Adds `steps` steps of the depth, and moves the operands on.
template <std::int64_t steps, std::int64_t rows, std::int64_t vectors>
HWY_INLINE void add_steps(Vector* sums, std::array<const float*, rows>& left, const float*& panel) {
#pragma GCC unroll 4
  for (std::int64_t step = 0; step < steps; ++step) {
    Vectors<vectors> weights;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      weights[vector] = load(panel + (step * vectors + vector) * lanes);
    }

#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector factor = splat(left[row][step]);
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        Vector& sum = sums[row * vectors + vector];
        sum = hn::MulAdd(factor, weights[vector], sum);
        hold_in_place(sum);
      }
    }
  }

  panel += steps * vectors * lanes;
#pragma GCC unroll 8
  for (const float*& row : left) {
    row += steps;
    keep_in_register(row);
  }
}

/// Multiplies the rows, which are a multiple of `rows` in number, a tile at a time.
template <std::int64_t rows, std::int64_t vectors>
void multiply_tiles(const PanelProduct& product, Range range, Prefetcher& upcoming) {
  const SumTile<rows, vectors> tile{
      lanes_between(0, product.extent.columns - (vectors - 1) * lanes)};
  const std::int64_t result_stride = product.result_stride;
  const float* rounds_end =
      product.panel + product.depth / round_steps * round_steps * vectors * lanes;
  const float* panel_end = product.panel + product.depth * vectors * lanes;
  Prefetcher prefetcher = upcoming;

  for (std::int64_t first = range.first; first < range.end(); first += rows) {
    float* result = product.result + first * result_stride;
    const Finish finish = product.finish.from(first, 0);

    if (product.has_far_result) {
      prefetch_tile<rows, vectors>(result, result_stride);
      for (const FinishStep& step : finish.steps) {
        if (step.row_stride != 0) {
          prefetch_tile<rows, vectors>(step.operand + finish.row * step.row_stride + finish.column,
                                       step.row_stride);
        }
      }
    }

    std::array<const float*, rows> left;
    left[0] = product.left + first * product.left_stride;
#pragma GCC unroll 8
    for (std::int64_t row = 1; row < rows; ++row) {
      left[row] = left[row - 1] + product.left_stride;
    }

    Vectors<rows * vectors> sums;
    tile.fill(sums, 0);

    const float* panel = product.panel;
    while (panel != rounds_end) {
      prefetcher.pass_round();
      add_steps<round_steps, rows, vectors>(sums, left, panel);
    }
    while (round_steps > 1 && panel != panel_end) {
      add_steps<1, rows, vectors>(sums, left, panel);
    }

    for (const ConstTile& addend : product.addends) {
      tile.template combine_rows<add>(sums, addend.row<float>(first),
                                      addend.row_stride / float_bytes);
    }
    tile.finish(sums, finish);
    tile.write(sums, result, result_stride);
  }
  upcoming = prefetcher;
}

/// The tiles of that height, or for a greater one, the tall tiles.
template <std::size_t index, std::int64_t vectors = index % tile_vectors + 1,
          std::int64_t height = index / tile_vectors + 1>
constexpr auto tiles_at =
    multiply_tiles<(height > tile_rows ? tall_rows(vectors) : height), vectors>;

template <std::size_t... index>
constexpr auto list_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{tiles_at<index>...};
}

void multiply_panel(const PanelProduct& product) {
  static constexpr auto tiles =
      list_tiles(std::make_index_sequence<(tile_rows + 1) * tile_vectors>());

  const std::int64_t rows = product.extent.rows;
  const std::int64_t vectors = divide_up(product.extent.columns, lanes);
  const std::int64_t tall = tall_rows(vectors);
  const std::int64_t tall_tiles = tall == tile_rows ? rows / tile_rows : rows / 8;

  Prefetcher upcoming{product.upcoming.start, 0};
  if (product.upcoming.bytes > 0 && product.depth >= round_steps) {
    const std::int64_t rounds =
        product.depth / round_steps * (tall_tiles + (rows > tall_tiles * tall ? 1 : 0));
    upcoming.round_bytes = std::min(divide_up(product.upcoming.bytes, rounds),
                                    round_steps * most_bytes_per_step(rows));
  }

  const auto multiply_rows = [&](std::int64_t height, Range range) {
    if (range.count > 0) {
      tiles[(std::min(height, tile_rows + 1) - 1) * tile_vectors + vectors - 1](product, range,
                                                                                upcoming);
    }
  };

  // The last two tiles share their rows, since a very low one would wait for its own sums.
  std::int64_t rest = rows - tall_tiles * tall;
  rest += rest > 0 && rest < 4 && tall_tiles > 0 ? tall : 0;
  const std::int64_t last = rest > tile_rows ? rest / 2 : rest;

  multiply_rows(tall, {0, rows - rest});
  multiply_rows(rest - last, {rows - rest, rest - last});
  multiply_rows(last, {rows - last, last});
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
