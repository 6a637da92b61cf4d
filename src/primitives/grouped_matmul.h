#pragma once

#include "primitives/nbits_matmul.h"

namespace headrace {

struct GroupedMatMulParameters {
  /// Weights are packed once. Matrices that come with the call are not, since few may be used.
  bool is_packed = true;

  /// Both operands are rounded to the `operand_type` of this and the depth.
  DataType precision = DataType::float32;
};

/// Multiplies each row by the matrix of its group, as `matmul` would.
///
/// Inputs: dense float32 [rows, depth]; the matrices [groups, depth, columns], as a result of
/// `pack_matrix` or as float32 with any strides; and dense int64 [rows], each row's group, in
/// ascending order. Output: float32 [rows, columns].
inline constexpr Primitive<GroupedMatMulParameters> grouped_matmul_primitive{
    "grouped_matmul", &cost_of_matrix_product};

/// The same as `nbits_matmul` and `quantizing_nbits_matmul` would, with no epilogue. The matrices
/// are a result of `pack_blocks`.
inline constexpr Primitive<NBitsMatMulParameters> grouped_nbits_matmul_primitive{
    "grouped_nbits_matmul", &cost_of_matrix_product};
inline constexpr Primitive<NBitsMatMulParameters> grouped_quantizing_nbits_matmul_primitive{
    "grouped_quantizing_nbits_matmul", &cost_of_matrix_product};

}  // namespace headrace
