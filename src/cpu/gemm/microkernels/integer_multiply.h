#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/gemm/microkernels/multiply.h"

// Processors multiply signed bytes by unsigned ones. So the left operand is made signed and the
// right one unsigned, by moving numbers and zero points alike by 128. With zero points `a` and `b`,
//
//     sum((x - a) * (w - b)) = sum(x * w) - a * sum(w) - b * sum(x - a)
//
// and the last two sums are one number for each column, and one for each row.

namespace headrace::cpu::simd {

/// The steps of the depth whose bytes share a word of 32 bits.
inline constexpr std::int64_t steps_per_word = 4;

/// Moves a byte by 128, from one of the two types to the other.
inline constexpr std::uint8_t sign_bit = 0x80;

/// The rows of words in a panel. They come in twos, as some methods take them.
constexpr std::int64_t panel_word_rows(std::int64_t depth) {
  return 2 * divide_up(depth, 2 * steps_per_word);
}

/// A dense row of the left operand, and its zero point.
struct ByteRow {
  const std::uint8_t* bytes;
  std::int64_t depth;
  std::uint8_t zero_point;
  bool is_signed;
};

/// `result = left * panel`, for any number of rows and up to one panel's columns.
struct IntegerProduct {
  Extent extent;
  std::int64_t depth = 0;

  /// Prepared rows. Strides count words.
  const std::int32_t* left = nullptr;
  std::int64_t left_stride = 0;

  /// A row with each column's sum, and then a row of words for each four steps of the depth. Zeros
  /// fill it up to `panel_word_rows` and the panel's full width.
  const std::int32_t* panel = nullptr;

  /// One row of bytes, of the type that the panel was packed from.
  ConstTile right_zero_points{};
  bool right_is_signed = false;

  /// Unless null, each column's sums begin with one of these.
  const std::int32_t* bias = nullptr;

  /// It gets the bits of int32 sums, or else the sums as floats, once they are finished.
  float* result = nullptr;
  std::int64_t result_stride = 0;
  bool gives_floats = false;
  PostOps post_ops;

  Prefetch upcoming;
};

/// One way to multiply. All those of an instruction set read the same panels.
struct IntegerMicroKernel {
  std::string_view name;
  std::int64_t panel_columns;

  /// The words that a row takes once it is prepared.
  std::int64_t (*row_words)(std::int64_t depth);
  void (*prepare_row)(const ByteRow& row, std::int32_t* prepared);

  void (*multiply)(const IntegerProduct& product);

  /// Whether it needs fewer instructions than a product of float32 does.
  bool outruns_floats = true;
};

/// Those that this processor can run with the active instruction set, the fastest first.
std::span<const IntegerMicroKernel> integer_micro_kernels();

}  // namespace headrace::cpu::simd
