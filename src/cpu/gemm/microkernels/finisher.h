#pragma once

#include <cstdint>
#include <optional>

#include "cpu/gemm/microkernels/post_ops.h"

// Kernels of bytes leave each tile of sums in the first-level cache, and a *finisher* takes it
// through the post-ops into the result. Compiled into each of their tiles, the post-ops of
// quantization would take minutes to build.

namespace headrace::cpu::simd {

/// What a number of a row has beyond the range of a byte.
struct Outlier {
  std::int32_t row;
  std::int32_t step;
  std::int32_t excess;
};

/// What a sum of products of bytes lacks. integer_multiply.h has the formula for the zero points.
/// By default that is nothing.
struct QuantizationTerms {
  /// The product's first row, in the arrays that have a number for each row.
  std::int64_t first_row = 0;

  /// The zero point of all rows, unless each has its own.
  std::int32_t left_zero_point = 0;
  const std::int32_t* left_zero_points = nullptr;
  const std::int32_t* column_sums = nullptr;

  /// Null if all of the columns' zero points are zero.
  const std::int32_t* row_sums = nullptr;

  /// One row of bytes. A column's zero point is `(byte ^ flip) - shift`.
  ConstTile right_zero_points{};
  std::uint8_t flip = 0;
  std::uint8_t shift = 0;

  /// Unless null: where each row's outliers begin, and where the last row's end. They are
  /// multiplied by the panel's bytes, which are signed if `shift` is not zero.
  const Outlier* const* outliers = nullptr;
  const std::byte* panel = nullptr;

  /// Unless null, the sums are multiplied by both once they are floats.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
};

/// What becomes of some columns of sums. All rows are dense.
struct Destination {
  std::int64_t columns;

  /// Null if the sums are floats. Otherwise they are int32, and can be read in whole vectors.
  const QuantizationTerms* terms;

  PostOps post_ops;
  Tile result;

  /// As in `PanelProduct`.
  std::optional<std::int64_t> result_lead{};
};

/// Finishes any number of rows and columns at once, whose terms are null or the default.
using FinishRoutine = void (*)(const Destination& destination, std::int64_t rows, const Tile& sums);

/// That of the active instruction set.
FinishRoutine finish_routine();

}  // namespace headrace::cpu::simd
