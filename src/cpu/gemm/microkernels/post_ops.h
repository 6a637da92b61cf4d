#pragma once

#include <cstdint>
#include <span>

#include "cpu/tiles/tile.h"
#include "headrace/data_type.h"

namespace headrace::cpu::simd {

/// One thing that a kernel does to a matrix of sums while they are in registers. Each gives the
/// bits of the pointwise function of the same name.
struct PostOp {
  enum class Kind : std::uint8_t {
    /// The operand is a matrix with dense rows.
    add,
    multiply,

    /// These take `number`, which for the last two is not NaN.
    add_number,
    multiply_number,
    divide_by_number,
    minimum,
    maximum,

    /// Gates, such as SiLU: the first sets a copy of the sums aside, and the second multiplies by
    /// it.
    keep,
    multiply_by_kept,

    gelu,
    gelu_tanh,
    sigmoid,
    tanh,

    // Only a `Finisher` knows the rest.

    /// The operand has a number for each row.
    multiply_rows,

    /// These take `number` as the scale. Between them, the sums are floats that hold bytes.
    quantize,
    dequantize,

    /// The operand is a matrix of bytes with dense rows.
    add_dequantized,
  };

  Kind kind;

  /// Of the bytes, for the last three kinds.
  bool is_signed;
  float zero_point;

  float number;
  const void* operand;

  /// In elements. Zero if one row serves for all.
  std::int64_t row_stride;
};

/// The post-ops for a part of the matrix.
struct PostOps {
  std::span<const PostOp> list;

  /// Where the part begins.
  std::int64_t row = 0;
  std::int64_t column = 0;

  /// Sums of integers stay int32 if this is their type, and else become floats first. A result of
  /// bytes is what the last post-op has quantized.
  DataType result = DataType::float32;

  PostOps from(std::int64_t rows, std::int64_t columns) const {
    return {list, row + rows, column + columns, result};
  }
};

/// What the operands' zero points take off sums of products of bytes, for which integer_multiply.h
/// has the formula, and their scales if the kernel has chosen those.
struct QuantizationTerms {
  const std::int32_t* column_sums;

  /// That of all rows, unless each has its own. Arrays for rows may be read 8 rows past their end.
  std::int32_t left_zero_point;
  const std::int32_t* left_zero_points;

  /// Null if all of the columns' zero points are zero.
  const std::int32_t* row_sums;

  /// One row of bytes. A column's zero point is `(byte ^ flip) - shift`.
  ConstTile right_zero_points;
  std::uint8_t flip;
  std::uint8_t shift;

  /// Unless null, the sums are multiplied by both once they are floats.
  const float* row_scales;
  const float* column_scales;
};

/// Sums that a kernel has left in the first-level cache. All rows are dense.
struct StoredSums {
  Extent extent;

  /// Int32 if there are terms, and else floats. For a result of int32, those are whole.
  ConstTile sums;
  const QuantizationTerms* terms;

  PostOps post_ops;
  Tile result;
};

/// Takes sums through the post-ops into the result. It serves all kernels of bytes, since the
/// post-ops of quantization would take too long to compile into each of their tiles.
using Finisher = void (*)(const StoredSums& stored);

/// That of the active instruction set.
Finisher finisher();

}  // namespace headrace::cpu::simd
