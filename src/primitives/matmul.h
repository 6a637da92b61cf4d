#pragma once

#include "primitives/pointwise.h"

namespace headrace {

struct PackParameters {
  /// Whether the values are the model's own, and no call's. A subnormal one may then become zero,
  /// if it shares its sums with a normal one.
  bool holds_weights = false;
};

/// Stores matrices the way the device's matmul reads its right operand. For weights, this runs once
/// at load.
///
/// Input: float32 [batch..., depth, columns], with any strides.
/// Output: the same values as float32 or bfloat16, in the layout that the kernel's `stored_layout`
/// chooses. That layout begins with the batch axes, and its `byte_count` includes any padding.
inline constexpr Primitive<PackParameters> pack_matrix_primitive{"pack_matrix"};

struct MatMulParameters {
  PointwiseProgram epilogue;
};

/// Inputs: float32 [batch..., rows, depth], whose last axis has stride 1 or size 1; a result of
/// `pack_matrix`, in its stored layout; then the epilogue's operands. Batch axes broadcast.
/// Output: float32 [batch..., rows, columns].
///
/// The left operand is rounded to the right one's type, and the sums are float32.
inline constexpr Primitive<MatMulParameters> matmul_primitive{"matmul", &cost_of_matrix_product};

/// `matmul` by float32 matrices that are new in each call, with its bits. They have any strides,
/// and the kernel packs them only if that pays. Only the host has it.
inline constexpr Primitive<MatMulParameters> unpacked_matmul_primitive{"unpacked_matmul",
                                                                       &cost_of_matrix_product};

/// The same in float64, with no epilogue.
inline constexpr Primitive<NoParameters> double_matmul_primitive{"double_matmul",
                                                                 &cost_of_matrix_product};

/// Stores weights in half the memory, for a product that waits for them. Only the host has it.
///
/// Input: float32 [depth, columns], with any strides, which the output's type holds exactly.
/// Output: float16 or bfloat16, in the layout that the kernel's `stored_layout` chooses.
inline constexpr Primitive<NoParameters> pack_halves_primitive{"pack_halves"};

/// `matmul` for a result of that, with the bits that it would give for the float32 weights.
inline constexpr Primitive<MatMulParameters> half_matmul_primitive{"half_matmul",
                                                                   &cost_of_matrix_product};

}  // namespace headrace
