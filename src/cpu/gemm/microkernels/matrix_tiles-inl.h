// A panel's product in the tile registers of Intel's AMX. Four hold a square of 32x32 sums, and two
// each hold 32 steps of its rows and of its columns.
//
// The instructions are in assembly, since their intrinsics would need a target of their own.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_MATRIX_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_MATRIX_TILES_INL_H
#undef HEADRACE_CPU_SIMD_MATRIX_TILES_INL_H
#else
#define HEADRACE_CPU_SIMD_MATRIX_TILES_INL_H
#endif

#include <algorithm>
#include <array>

#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/gemm/microkernels/panel_product-inl.h"

#if HWY_TARGET == HWY_AVX3

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE::matrix_tiles {

/// A register has this many rows, each of this many words.
inline constexpr std::int64_t side = MatrixUnit::register_side;
inline constexpr std::int64_t square_side = 2 * side;

/// Sums come first, in row-major order.
inline constexpr int first_left_register = 4;
inline constexpr int first_panel_register = 6;

template <int target>
HWY_INLINE void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(target));
}

template <int target>
HWY_INLINE void fetch(const std::byte* words, std::int64_t stride_bytes) {
  asm volatile("tileloadd (%1,%2), %%tmm%c0"
               :
               : "i"(target), "r"(words), "r"(stride_bytes)
               : "memory");
}

/// For words that are used once, and should not push others out of the first-level cache.
template <int target>
HWY_INLINE void fetch_in_passing(const std::byte* words, std::int64_t stride_bytes) {
  asm volatile("tileloaddt1 (%1,%2), %%tmm%c0"
               :
               : "i"(target), "r"(words), "r"(stride_bytes)
               : "memory");
}

template <int source>
// NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes there
HWY_INLINE void unload(float* sums, std::int64_t stride) {
  asm volatile("tilestored %%tmm%c0, (%1,%2)"
               :
               : "i"(source), "r"(sums), "r"(stride * float_bytes)
               : "memory");
}

/// The types of the operands. Bytes are unsigned on the left, and signed in the panel.
enum class Operands : std::uint8_t { bfloat16, bytes };

template <Operands operands, int row, int column>
HWY_INLINE void add_products() {
  constexpr int sums = 2 * row + column;
  constexpr int left = first_left_register + row;
  constexpr int panel = first_panel_register + column;

  if constexpr (operands == Operands::bfloat16) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(panel));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(panel));
  }
}

inline constexpr std::int64_t row_bytes = side * word_bytes;

/// Adds one register's worth of the depth to a square of `height` by `width` registers.
template <Operands operands, int height, int width>
HWY_INLINE void add_round(const std::byte* left, std::int64_t left_stride, const std::byte* panel,
                          std::int64_t panel_stride) {
  fetch<first_panel_register>(panel, panel_stride);
  fetch_in_passing<first_left_register>(left, left_stride);
  add_products<operands, 0, 0>();

  if constexpr (width == 2) {
    fetch<first_panel_register + 1>(panel + row_bytes, panel_stride);
    add_products<operands, 0, 1>();
  }
  if constexpr (height == 2) {
    fetch_in_passing<first_left_register + 1>(left + side * left_stride, left_stride);
    add_products<operands, 1, 0>();
  }
  if constexpr (height == 2 && width == 2) {
    add_products<operands, 1, 1>();
  }
}

template <int height, int width>
HWY_INLINE void unload_square(float* sums, std::int64_t stride) {
  unload<0>(sums, stride);
  if constexpr (width == 2) {
    unload<1>(sums + side, stride);
  }
  if constexpr (height == 2) {
    unload<2>(sums + side * stride, stride);
  }
  if constexpr (height == 2 && width == 2) {
    unload<3>(sums + side * stride + side, stride);
  }
}

/// Sums that have left the tile registers. The vector unit completes them, a few rows at a time,
/// while the matrix unit makes the next.
template <int width>
class WaitingSums {
 public:
  static constexpr std::int64_t group_rows = 8;

  explicit WaitingSums(const PanelProduct& product)
      : product_(product), last_(lanes_between(0, product.extent.columns - (width - 1) * lanes)) {}

  template <int height>
  HWY_INLINE void take(std::int64_t first_row) {
    complete_all();
    first_ = next_ = first_row;
    end_ = std::min(first_row + height * side, product_.extent.rows);
    unload_square<height, width>(sums_.data(), stride);
  }

  HWY_INLINE void complete_some() {
    if (next_ >= end_) {
      return;
    }

    Vectors<group_rows * width> sums;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < group_rows * width; ++index) {
      sums[index] = load(sums_.data() + (next_ - first_) * stride + index * lanes);
    }
    complete(SumTile<group_rows, width>{last_, end_ - next_}, sums, product_, next_);
    next_ += group_rows;
  }

  HWY_INLINE void complete_all() {
    while (next_ < end_) {
      complete_some();
    }
  }

 private:
  static constexpr std::int64_t stride = width * side;

  alignas(cache_line_bytes) std::array<float, square_side * stride> sums_;
  const PanelProduct& product_;
  Part last_;

  /// Rows of the result.
  std::int64_t first_ = 0;
  std::int64_t next_ = 0;
  std::int64_t end_ = 0;
};

template <int height, int width>
HWY_INLINE void multiply_square(const PanelProduct& product, std::int64_t row,
                                WaitingSums<width>& waiting, Prefetcher& upcoming) {
  if (product.result_lead && row + height * side <= product.extent.rows) {
    prefetch_result<height * side, width>(product, row + *product.result_lead);
  }

  clear<0>();
  clear<1>();
  clear<2>();
  clear<3>();

  const std::byte* left = product.left.data + row * product.left.stride;
  for (std::int64_t step = 0; step < product.depth; step += side) {
    add_round<Operands::bfloat16, height, width>(left + step * word_bytes, product.left.stride,
                                                 product.panel + step * width * row_bytes,
                                                 width * row_bytes);
    upcoming.pass_round();
    waiting.complete_some();
  }
  waiting.template take<height>(row);
}

template <int width>
void multiply_squares(const PanelProduct& product) {
  const std::int64_t rows = product.extent.rows;
  const std::int64_t rounds = divide_up(rows, square_side) * product.depth / side;

  Prefetcher upcoming{product.upcoming.start, 0};
  if (rounds > 0) {
    upcoming.round_bytes = divide_up(product.upcoming.bytes, rounds);
  }

  WaitingSums<width> waiting(product);
  for (std::int64_t row = 0; row < rows; row += square_side) {
    if (rows - row > side) {
      multiply_square<2>(product, row, waiting, upcoming);
    } else {
      multiply_square<1>(product, row, waiting, upcoming);
    }
  }
  waiting.complete_all();
}

inline void multiply_panel(const PanelProduct& product) {
  (product.extent.columns > side ? multiply_squares<2> : multiply_squares<1>)(product);
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE::matrix_tiles

HWY_AFTER_NAMESPACE();

#endif

#endif
