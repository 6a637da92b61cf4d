#pragma once

#include "primitives/primitive.h"

namespace headrace {

/// Spreads the range of the elements and zero over 256 steps. The scale is a step, or 1 if the
/// range is empty, or NaN if any element is. Each then goes through `Function::quantize`.
/// Only the elements within the launch's `share` count.
///
/// Input: dense float32.
/// Outputs: uint8 of that shape, the float32 scale, and the uint8 zero point.
inline constexpr Primitive<NoParameters> dynamic_quantize_primitive{"dynamic_quantize"};

/// Any function of one byte, as its table. A byte's bits are its index, whatever its sign.
///
/// Inputs: int8 or uint8 with any strides, and the dense table [256] of either type.
/// Output: the table's type in that shape. It is dense, with its axes in any order.
inline constexpr Primitive<NoParameters> look_up_primitive{"look_up"};

}  // namespace headrace
