#pragma once

#include <cstdint>
#include <span>

#include "cpu/gemm/microkernels/finisher.h"

// Quantization without calibration. docs/cpu.md has the method and its reasons.

namespace headrace::cpu::simd {

/// A number is an outlier if it is more than this many times the root mean square of its row. So
/// at most one in 25 is.
inline constexpr std::int64_t outlier_ratio = 5;

/// Of the elements that a quantized row and its scratch have room for.
inline constexpr std::int64_t quantized_row_multiple = 64;

struct RowToQuantize {
  std::span<const float> numbers;

  /// Each number is multiplied by its own first.
  const float* equalizers;

  std::int32_t row;
  float* scratch;

  /// Their zero point is the middle of their type.
  std::uint8_t* bytes;
  bool is_signed;
};

struct RowQuantizer {
  /// Returns the scale, which is NaN if a number is not finite. It appends the row's outliers.
  float (*quantize_row)(const RowToQuantize& row, Outlier*& outliers);

  /// Finds an equalizer for each row of a dense matrix and a scale for each column, so that a
  /// weight is about the product of both with its byte.
  void (*quantize_weights)(Extent extent, const float* weights, float* equalizers, float* scales,
                           std::int8_t* bytes);
};

/// That of the active instruction set.
const RowQuantizer& row_quantizer();

}  // namespace headrace::cpu::simd
