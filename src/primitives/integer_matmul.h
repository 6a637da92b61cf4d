#pragma once

#include "primitives/pointwise.h"

namespace headrace {

/// Stores matrices the way the device's integer matmul reads its right operand.
///
/// Input: int8 or uint8 [batch..., depth, columns], with any strides.
/// Output: the same values, in the layout that the kernel's `stored_layout` chooses. That layout
/// begins with the batch axes.
inline constexpr Primitive<NoParameters> pack_integers_primitive{"pack_integers"};

struct IntegerMatMulParameters {
  /// Whether the sums are cast to float32. Only then may there be an epilogue.
  bool gives_floats = false;
  PointwiseProgram epilogue;
};

/// Multiplies two operands, each less its zero points. Sums are exact, and wrap.
///
/// Inputs: dense int8 or uint8 [batch..., rows, depth]; a result of `pack_integers`, in its stored
/// layout; their zero points, which have their operand's type and any strides, and broadcast to
/// [batch..., rows, 1] and [batch..., 1, columns]; then the epilogue's operands. Batch axes
/// broadcast.
/// Output: [batch..., rows, columns], of int32 or float32.
inline constexpr Primitive<IntegerMatMulParameters> integer_matmul_primitive{
    "integer_matmul", &cost_of_matrix_product};

}  // namespace headrace
