#pragma once

#include "primitives/primitive.h"

namespace headrace {

/// Multiplies each row by the matrix of its group, as `matmul` would.
///
/// Inputs: dense float32 [rows, depth]; a result of `pack_matrix` for [groups, depth, columns];
/// and dense int64 [rows], each row's group, in ascending order.
/// Output: float32 [rows, columns].
inline constexpr Primitive<NoParameters> grouped_matmul_primitive{"grouped_matmul",
                                                                  &cost_of_matrix_product};

}  // namespace headrace
