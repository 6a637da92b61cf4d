#pragma once

#include <cstdint>

#include "cpu/gemm/microkernels/finisher.h"

// Quantization without calibration. docs/cpu.md has the method and its reasons.

namespace headrace::cpu::simd {

/// A number is an outlier if it is more than this many times the root mean square of its row. So
/// at most one in 25 is.
inline constexpr std::int64_t outlier_ratio = 5;

/// Of the elements that a quantized row and its scratch have room for.
inline constexpr std::int64_t quantized_row_multiple = 64;

struct RowsToQuantize {
  /// So many rows go through each step together, since a step ends in a long chain of instructions.
  static constexpr std::int64_t group_rows = 4;

  /// The floats of a group, and the places of its outliers.
  static constexpr std::int64_t scratch_bytes(std::int64_t row_elements) {
    return (2 * group_rows * row_elements + quantized_row_multiple) * float_bytes;
  }

  Extent extent;
  ConstTile numbers;

  /// Each column is multiplied by its own first.
  const float* equalizers;
  std::byte* scratch;

  /// Their zero point is the middle of their type.
  Tile bytes;
  bool is_signed;

  /// That of a row is NaN if any of its numbers is not finite.
  float* scales;

  /// As `QuantizationTerms` has them.
  Outlier* outliers;
  const Outlier** outlier_starts;
};

struct RowQuantizer {
  void (*quantize_rows)(const RowsToQuantize& rows);

  /// Finds an equalizer for each row of a dense matrix and a scale for each column, so that a
  /// weight is about the product of both with its byte.
  void (*quantize_weights)(Extent extent, const float* weights, float* equalizers, float* scales,
                           std::int8_t* bytes);
};

/// That of the active instruction set.
const RowQuantizer& row_quantizer();

}  // namespace headrace::cpu::simd
