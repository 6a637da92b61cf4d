#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// A scale or a zero point in a shape that broadcasts to `data`'s. It is one number, a vector along
/// the axis, or in such a shape already.
Term align_parameter(const Term& parameter, Value* data, std::int64_t axis);

/// Of float32 operands. The zero point may be null.
Term to_quantized(const Term& x, Value* scale, Value* zero_point, DataType dtype);

}  // namespace headrace
