#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/gemm/microkernels/multiply.h"

// Each processor multiplies bytes of certain types, such as unsigned ones by signed ones. An
// operand of the other type is moved by 128, and so is its zero point. With zero points `a` and
// `b`,
//
//     sum((x - a) * (w - b)) = sum(x * w) - a * sum(w) - b * sum(x - a)
//
// A micro-kernel makes the first sum. The others are one number for each column, and one for each
// row, which symmetric weights do not need.

namespace headrace::cpu::simd {

/// The steps of the depth whose bytes share a word.
inline constexpr std::int64_t steps_per_word = 4;

/// Moves a byte by 128, from one of the two types to the other.
inline constexpr std::uint8_t sign_bit = 0x80;

/// The rows of words in a panel. They come in twos, as some methods take them.
constexpr std::int64_t panel_word_rows(std::int64_t depth) {
  return 2 * divide_up(depth, 2 * steps_per_word);
}

/// Rows of the left operand as a model has them.
struct ByteRows {
  Extent extent;
  LeftRows bytes;
  bool is_signed;

  /// One column.
  ConstTile zero_points;
};

/// A micro-kernel multiplies a row's numbers, made unsigned, less a *center*. That is the one in
/// this range that is nearest to the row's zero point.
struct Centers {
  std::uint8_t lowest;
  std::uint8_t highest;

  std::uint8_t nearest(std::uint8_t zero_point) const {
    return std::clamp(zero_point, lowest, highest);
  }
};

/// One way to multiply, on panels as wide as those of floats.
struct IntegerMicroKernel {
  std::string_view name;

  /// The types that it multiplies.
  bool takes_signed_rows;
  bool takes_signed_weights;

  /// For rows of uint8 and of int8.
  std::array<void (*)(const PanelProduct& product), 2> multiply;

  /// Stores the sum of each row's numbers, less their zero point.
  void (*sum_rows)(const ByteRows& rows, std::int32_t* sums);

  /// Null if it reads rows where they lie. Otherwise it makes each row into `prepared_bytes`, for a
  /// product with so many columns.
  Centers (*prepare_rows)(const ByteRows& rows, std::int64_t columns,
                          const Tile& prepared) = nullptr;
  std::int64_t (*prepared_bytes)(std::int64_t depth) = nullptr;

  /// Whether its rows may come in pieces of whole words.
  bool reads_pieces = true;

  /// As for a `MicroKernel`.
  bool uses_matrix_unit = false;

  /// Below this the next method is faster. That must take the same weights.
  std::int64_t least_depth = 0;

  /// Whether it needs fewer instructions than a product of float32 does.
  bool outruns_floats = true;
};

/// Those that this processor can run with the active instruction set, the fastest first.
std::span<const IntegerMicroKernel> integer_micro_kernels();

inline const IntegerMicroKernel& integer_micro_kernel_for(std::int64_t depth) {
  const std::span all = integer_micro_kernels();
  return all[depth < all[0].least_depth ? 1 : 0];
}

}  // namespace headrace::cpu::simd
