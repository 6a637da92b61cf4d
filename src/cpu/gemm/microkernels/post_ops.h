#pragma once

#include <cstdint>
#include <span>

namespace headrace::cpu::simd {

/// One thing that a kernel does to a matrix of sums while they are still in registers. Each gives
/// the bits of the pointwise function of the same name.
struct PostOp {
  enum class Kind : std::uint8_t {
    /// The operand is a matrix with dense rows.
    add,
    multiply,

    /// The operand is one number, which for the last two is not NaN.
    add_number,
    multiply_number,
    minimum,
    maximum,
  };

  Kind kind;
  const float* operand;

  /// In floats. Zero if one row serves for all.
  std::int64_t row_stride;
};

/// The post-ops for a part of the matrix.
struct PostOps {
  std::span<const PostOp> list;

  /// Where the part begins.
  std::int64_t row = 0;
  std::int64_t column = 0;

  PostOps from(std::int64_t rows, std::int64_t columns) const {
    return {list, row + rows, column + columns};
  }
};

}  // namespace headrace::cpu::simd
