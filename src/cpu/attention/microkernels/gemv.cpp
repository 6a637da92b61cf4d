#include "cpu/attention/microkernels/gemv.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/microkernels/gemv.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// How many of its dense lines, rows or columns, the right operand is prefetched ahead.
constexpr std::int64_t lines_ahead = 32;

/// Computes a tile of the result from its first row and column.
using TileFunction = void (*)(const Gemv& product, std::int64_t row, std::int64_t column);

HWY_INLINE void store_sums(Vector sums, float* result, std::int64_t count, bool accumulates) {
  store(accumulates ? sums + load(result, count) : sums, result, count);
}

// With dense rows, a row of the result is a weighted sum of the right operand's.

constexpr std::int64_t sum_rows = 4;
constexpr std::int64_t sum_vectors = 4;

template <std::int64_t rows, std::int64_t vectors>
void sum_tile(const Gemv& product, std::int64_t first_row, std::int64_t first_column) {
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t right_stride = product.right_stride;
  const float* left = product.left + first_row * left_stride;
  const float* right = product.right + first_column;
  float* result = product.result + first_row * product.result_stride + first_column;

  const std::int64_t last_count =
      std::min(lanes, product.extent.columns - first_column - (vectors - 1) * lanes);

  Vectors<rows * vectors> sums;
#pragma GCC unroll 16
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  for (const float* end = left + product.depth; left != end; ++left, right += right_stride) {
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      const float* source = right + vector * lanes;
      const Vector term = vector + 1 < vectors ? load(source) : load(source, last_count);
      if (vector * lanes % line_floats == 0) {
        __builtin_prefetch(source + lines_ahead * right_stride);
      }

#pragma GCC unroll 4
      for (std::int64_t row = 0; row < rows; ++row) {
        Vector& sum = sums[row * vectors + vector];
        sum = hn::MulAdd(splat(left[row * left_stride]), term, sum);
      }
    }
  }

#pragma GCC unroll 16
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    const std::int64_t vector = index % vectors;
    store_sums(sums[index], result + index / vectors * product.result_stride + vector * lanes,
               vector + 1 < vectors ? lanes : last_count, product.accumulates);
  }
}

template <std::size_t... index>
constexpr auto list_sum_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array<TileFunction, sizeof...(index)>{
      sum_tile<index / sum_vectors + 1, index % sum_vectors + 1>...};
}

void by_dense_rows(const Gemv& product) {
  static constexpr auto tiles = list_sum_tiles(std::make_index_sequence<sum_rows * sum_vectors>());
  const auto [rows, columns] = product.extent;

  for (std::int64_t column = 0; column < columns; column += sum_vectors * lanes) {
    const std::int64_t vectors = std::min(sum_vectors, divide_up(columns - column, lanes));

    for (std::int64_t row = 0; row < rows; row += sum_rows) {
      const std::int64_t height = std::min(sum_rows, rows - row);
      tiles[(height - 1) * sum_vectors + vectors - 1](product, row, column);
    }
  }
}

// With dense columns, each element is a dot product. Squares of the right operand are transposed in
// registers, so that a lane follows one column. Summing across lanes would take fewer shuffles, but
// in another order than the packed product's, and memory is slower than either.

constexpr std::int64_t dot_rows = 8;

template <std::int64_t rows>
void dot_tile(const Gemv& product, std::int64_t first_row, std::int64_t first_column) {
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t right_stride = product.right_stride;
  const float* left = product.left + first_row * left_stride;
  const std::int64_t column_count = std::min(lanes, product.extent.columns - first_column);

  Vectors<rows> sums;
#pragma GCC unroll 8
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  for_each_vector(product.depth, [&](std::int64_t first, auto count) HWY_ATTR {
    const float* source = product.right + first_column * right_stride + first;

    Square<Floats> square;
#pragma GCC unroll 16
    for (std::int64_t column = 0; column < lanes; ++column) {
      square[column] = load(source, count);
      __builtin_prefetch(source + lines_ahead * right_stride);

      // Lanes past the last column repeat it.
      source += column + 1 < column_count ? right_stride : 0;
    }
    transpose_vectors(Floats(), square);

#pragma GCC unroll 16
    for (std::int64_t step = 0; step < lanes; ++step) {
      if (std::is_same_v<decltype(count), Whole> || first + step < product.depth) {
#pragma GCC unroll 8
        for (std::int64_t row = 0; row < rows; ++row) {
          const Vector factor = splat(left[row * left_stride + first + step]);
          sums[row] = hn::MulAdd(factor, square[step], sums[row]);
        }
      }
    }
  });

#pragma GCC unroll 8
  for (std::int64_t row = 0; row < rows; ++row) {
    store_sums(sums[row], product.result + (first_row + row) * product.result_stride + first_column,
               column_count, product.accumulates);
  }
}

template <std::size_t... index>
constexpr auto list_dot_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array<TileFunction, sizeof...(index)>{dot_tile<index + 1>...};
}

void by_dense_columns(const Gemv& product) {
  static constexpr auto tiles = list_dot_tiles(std::make_index_sequence<dot_rows>());
  const auto [rows, columns] = product.extent;

  for (std::int64_t column = 0; column < columns; column += lanes) {
    for (std::int64_t row = 0; row < rows; row += dot_rows) {
      tiles[std::min(dot_rows, rows - row) - 1](product, row, column);
    }
  }
}

const GemvMicroKernel* find_gemv_micro_kernel() {
  static constexpr GemvMicroKernel found{by_dense_rows, by_dense_columns};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_gemv_micro_kernel);

const GemvMicroKernel& gemv_micro_kernel() {
  return *HWY_DYNAMIC_DISPATCH(find_gemv_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
