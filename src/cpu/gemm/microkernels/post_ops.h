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

    /// Gates, such as HardSwish: the first sets a copy of the sums aside, and the second multiplies
    /// by it.
    keep,
    multiply_by_kept,

    gelu,
    gelu_tanh,
    sigmoid,
    tanh,

    /// The sums times their sigmoid.
    silu,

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

}  // namespace headrace::cpu::simd
