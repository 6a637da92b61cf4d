#include "cpu/unpacked/microkernels/gemv.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/unpacked/microkernels/gemv.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/post_ops-inl.h"
#include "cpu/simd/halves-inl.h"
#include "cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// How many of its dense lines, rows or columns, the right operand is prefetched ahead. It is a
/// whole pass, since the tiles of a sum each read only a part of every row.
constexpr std::int64_t lines_ahead = 128;

/// Computes a tile of the result from its first row and column.
using TileFunction = void (*)(const Gemv& product, std::int64_t row, std::int64_t column);

/// The bits of a float16.
using Half = std::uint16_t;

template <class Count = Whole>
HWY_INLINE Vector load_right(const float* source, Count count = {}) {
  return load(source, count);
}

HWY_INLINE Vector load_right(const Half* source, Whole /*count*/ = {}) {
  return load_float16(source);
}

HWY_INLINE Vector load_right(const Half* source, std::int64_t count) {
  std::array<Half, lanes> padded{};
  std::copy_n(source, count, padded.data());
  return load_right(padded.data());
}

/// Asks for the right operand in the order of its addresses, whatever order it is read in. On Zen 3
/// that took a long head from 11 GB/s to 16. A short head is hardly longer than the distance, so
/// the end of one fetches the start of the next.
template <class Right>
class LineFetcher {
 public:
  /// `done` is how many elements have been read before, of lines with `length`.
  HWY_INLINE LineFetcher(const Gemv& product, std::int64_t length, std::int64_t done)
      : product_(product), length_(std::max<std::int64_t>(length, 1)) {
    go_to(lines_ahead + done / length_);
    column_ = done % length_;
  }

  /// For so many more elements that are read.
  template <std::int64_t count>
  HWY_INLINE void pass() {
#pragma GCC unroll 16
    for (std::int64_t fetched = 0; fetched < count; fetched += line_elements) {
      __builtin_prefetch(start_ + column_, 0, 2);
      column_ += std::min(count, line_elements);
      if (column_ >= length_) {
        go_to(line_ + 1);
      }
    }
  }

 private:
  static constexpr std::int64_t line_elements = cache_line_bytes / sizeof(Right);

  HWY_INLINE void go_to(std::int64_t line) {
    const bool is_own = line < product_.lines;
    start_ = reinterpret_cast<const Right*>(is_own ? product_.right : product_.next) +
             (is_own ? line : line - product_.lines) * product_.right_stride;
    line_ = line;
    column_ = 0;
  }

  const Gemv& product_;
  std::int64_t length_;
  std::int64_t line_;
  std::int64_t column_;
  const Right* start_;
};

template <class Count>
HWY_INLINE void store_sums(Vector sums, float* result, Count count, bool accumulates) {
  store(accumulates ? sums + load(result, count) : sums, result, count);
}

// With dense rows, a row of the result is a weighted sum of the right operand's.

constexpr std::int64_t sum_rows = 4;
constexpr std::int64_t sum_vectors = 4;

template <class Right, std::int64_t rows, std::int64_t vectors, class Count>
HWY_INLINE void add_rows(const Gemv& product, std::int64_t first_row, std::int64_t first_column,
                         Count last_count, Vector* sums) {
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t right_stride = product.right_stride;
  const float* left = product.left + first_row * left_stride;
  const Right* right = reinterpret_cast<const Right*>(product.right) + first_column;

  LineFetcher<Right> fetcher(product, product.extent.columns, first_column * product.depth);

  for (const float* end = left + product.depth; left != end; ++left, right += right_stride) {
    fetcher.template pass<vectors * lanes>();

#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      const Right* source = right + vector * lanes;
      const Vector term =
          vector + 1 < vectors ? load_right(source) : load_right(source, last_count);

#pragma GCC unroll 4
      for (std::int64_t row = 0; row < rows; ++row) {
        Vector& sum = sums[row * vectors + vector];
        sum = hn::MulAdd(splat(left[row * left_stride]), term, sum);
      }
    }
  }
}

template <class Right, std::int64_t rows, std::int64_t vectors>
void sum_tile(const Gemv& product, std::int64_t first_row, std::int64_t first_column) {
  Vectors<rows * vectors> sums;
#pragma GCC unroll 16
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  const std::int64_t last_count =
      std::min(lanes, product.extent.columns - first_column - (vectors - 1) * lanes);
  if (last_count == lanes) {
    add_rows<Right, rows, vectors>(product, first_row, first_column, Whole(), sums);
  } else {
    add_rows<Right, rows, vectors>(product, first_row, first_column, last_count, sums);
  }

  float* result = product.result + first_row * product.result_stride + first_column;
#pragma GCC unroll 16
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    const std::int64_t vector = index % vectors;
    store_sums(sums[index], result + index / vectors * product.result_stride + vector * lanes,
               vector + 1 < vectors ? lanes : last_count, product.accumulates);
  }
}

template <class Right, std::size_t... index>
constexpr auto list_sum_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array<TileFunction, sizeof...(index)>{
      sum_tile<Right, index / sum_vectors + 1, index % sum_vectors + 1>...};
}

template <class Right>
void by_dense_rows(const Gemv& product) {
  static constexpr auto tiles =
      list_sum_tiles<Right>(std::make_index_sequence<sum_rows * sum_vectors>());
  const auto [rows, columns] = product.extent;

  // The sums must leave some registers for the terms.
  const std::int64_t width =
      std::min(rows, sum_rows) * sum_vectors < vector_registers ? sum_vectors : sum_vectors / 2;

  for (std::int64_t column = 0; column < columns; column += width * lanes) {
    const std::int64_t vectors = std::min(width, divide_up(columns - column, lanes));

    for (std::int64_t row = 0; row < rows; row += sum_rows) {
      const std::int64_t height = std::min(sum_rows, rows - row);
      tiles[(height - 1) * sum_vectors + vectors - 1](product, row, column);
    }
  }
}

// With dense columns, each element is a dot product. Squares of the right operand are transposed in
// registers, so that a lane follows one column. Summing across lanes would take fewer shuffles, but
// in another order than the packed product's, and memory is slower than either.

constexpr std::int64_t dot_rows = vector_registers > 16 ? 8 : 4;

/// A sum waits for its own last product, so a few rows take two vectors of columns. Where a square
/// has 16 steps, its shuffles take as long as that wait.
constexpr std::int64_t dot_vectors(std::int64_t rows) {
  return rows <= 4 && lanes <= 8 ? 2 : 1;
}

constexpr std::int64_t dot_width = dot_vectors(1) * lanes;

/// `column_count` is `Whole` if there are all that it has room for.
template <class Right, std::int64_t rows, std::int64_t vectors, class Columns>
HWY_INLINE void dot_columns(const Gemv& product, std::int64_t first_row, std::int64_t first_column,
                            Columns column_count) {
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t right_stride = product.right_stride;
  const float* left = product.left + first_row * left_stride;
  const Right* right = reinterpret_cast<const Right*>(product.right) + first_column * right_stride;

  LineFetcher<Right> fetcher(product, product.depth, first_column * product.depth);

  Vectors<rows * vectors> sums;
#pragma GCC unroll 8
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  for_each_vector(product.depth, [&](std::int64_t first, auto count) HWY_ATTR {
    const Right* source = right + first;

#pragma GCC unroll 2
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      fetcher.template pass<lanes * lanes>();

      Square<Floats> square;
#pragma GCC unroll 16
      for (std::int64_t column = 0; column < lanes; ++column) {
        square[column] = load_right(source, count);

        // Lanes past the last column repeat it.
        if constexpr (std::is_same_v<Columns, Whole>) {
          source += right_stride;
        } else {
          source += column + 1 < column_count ? right_stride : 0;
        }
        keep_in_register(source);
      }
      transpose_vectors(Floats(), square);

#pragma GCC unroll 16
      for (std::int64_t step = 0; step < lanes; ++step) {
        if (std::is_same_v<decltype(count), Whole> || first + step < product.depth) {
#pragma GCC unroll 8
          for (std::int64_t row = 0; row < rows; ++row) {
            Vector& sum = sums[row * vectors + vector];
            sum = hn::MulAdd(splat(left[row * left_stride + first + step]), square[step], sum);
          }
        }
      }

      // Or the compiler would keep the factors for the next square, and spill them.
      keep_in_register(left);
    }
  });

#pragma GCC unroll 8
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    float* result = product.result + (first_row + index / vectors) * product.result_stride;
    store_sums(sums[index], result + first_column + index % vectors * lanes, column_count,
               product.accumulates);
  }
}

template <class Right, std::int64_t rows>
void dot_tile(const Gemv& product, std::int64_t first_row, std::int64_t first_column) {
  constexpr std::int64_t vectors = dot_vectors(rows);
  const std::int64_t end = std::min(first_column + dot_width, product.extent.columns);

  if (end - first_column == dot_width) {
    for (std::int64_t column = first_column; column < end; column += vectors * lanes) {
      dot_columns<Right, rows, vectors>(product, first_row, column, Whole());
    }
  } else {
    for (std::int64_t column = first_column; column < end; column += lanes) {
      dot_columns<Right, rows, 1>(product, first_row, column, std::min(lanes, end - column));
    }
  }
}

template <class Right, std::size_t... index>
constexpr auto list_dot_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array<TileFunction, sizeof...(index)>{dot_tile<Right, index + 1>...};
}

template <class Right>
void by_dense_columns(const Gemv& product) {
  static constexpr auto tiles = list_dot_tiles<Right>(std::make_index_sequence<dot_rows>());
  const auto [rows, columns] = product.extent;

  for (std::int64_t column = 0; column < columns; column += dot_width) {
    for (std::int64_t row = 0; row < rows; row += dot_rows) {
      tiles[std::min(dot_rows, rows - row) - 1](product, row, column);
    }
  }
}

const GemvMicroKernel* find_gemv_micro_kernel(DataType right) {
  static constexpr GemvMicroKernel of_floats{by_dense_rows<float>, by_dense_columns<float>};
  static constexpr GemvMicroKernel of_halves{by_dense_rows<Half>, by_dense_columns<Half>};
  return right == DataType::float32 ? &of_floats : &of_halves;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_gemv_micro_kernel);

const GemvMicroKernel& gemv_micro_kernel(DataType right) {
  return *HWY_DYNAMIC_DISPATCH(find_gemv_micro_kernel)(right);
}

}  // namespace headrace::cpu::simd
#endif
