#pragma once

#include <cstdint>
#include <span>

#include "cpu/tiles/tile.h"

// Quantization without calibration. docs/cpu.md has the method and its reasons.

namespace headrace::cpu::simd {

/// What a number of a row has beyond the range of a byte, in the row's steps.
struct Outlier {
  std::int32_t row;
  std::int32_t step;
  std::int32_t excess;
};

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

  /// Adds the products of outliers with a panel's words. `sums` begins with the row `first_row`,
  /// and its rows are as long as the panel's.
  void (*add_outliers)(std::span<const Outlier> outliers, std::int64_t first_row,
                       const std::byte* panel, bool panel_is_signed, const Tile& sums);

  /// Finds an equalizer for each row of a dense matrix and a scale for each column, so that a
  /// weight is about the product of both with its byte.
  void (*quantize_weights)(Extent extent, const float* weights, float* equalizers, float* scales,
                           std::int8_t* bytes);
};

/// That of the active instruction set.
const RowQuantizer& row_quantizer();

}  // namespace headrace::cpu::simd
