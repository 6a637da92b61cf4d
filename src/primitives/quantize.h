#pragma once

#include "primitives/primitive.h"

namespace headrace {

/// Spreads the range of the elements and zero over 256 steps. The scale is a step, or 1 if the
/// range is empty, or NaN if any element is. Each then goes through `Function::quantize`.
///
/// Input: dense float32.
/// Outputs: uint8 of that shape, the float32 scale, and the uint8 zero point.
inline constexpr Primitive<NoParameters> dynamic_quantize_primitive{"dynamic_quantize"};

}  // namespace headrace
