#pragma once

#include "primitives/primitive.h"

namespace headrace {

/// Stores matrices the way the device's integer matmul reads its right operand.
///
/// Input: int8 [batch..., depth, columns], with any strides.
/// Output: the same values, in the layout that the kernel's `stored_layout` chooses. That layout
/// begins with the batch axes.
inline constexpr Primitive<NoParameters> pack_integers_primitive{"pack_integers"};

/// Sums are exact, and wrap.
///
/// Inputs: dense int16 [batch..., rows, depth], and a result of `pack_integers` in its stored
/// layout. Batch axes broadcast. Output: int32 [batch..., rows, columns].
inline constexpr Primitive<NoParameters> integer_matmul_primitive{"integer_matmul",
                                                                  &cost_of_matrix_product};

}  // namespace headrace
