#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// A scale or a zero point in a shape that broadcasts to `data`'s. It is one number, a vector along
/// the axis, or in such a shape already.
Term align_parameter(const Term& parameter, Value* data, std::int64_t axis);

/// Rounds a float32 that has been divided by its scale, adds the float32 zero point, which may be
/// null, and saturates.
Term to_quantized(const Term& scaled, Value* zero_point, DataType dtype);

}  // namespace headrace
