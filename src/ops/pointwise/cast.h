#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// A cast that obeys the node's `saturate` and `round_mode`, which concern only the 8-bit floats.
Term cast_by_attributes(const Term& input, DataType dtype);

}  // namespace headrace
