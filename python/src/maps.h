#pragma once

#include "headrace/tensor.h"
#include "headrace/value_info.h"
#include "interpreter.h"

// ONNX's maps as dicts.

namespace headrace::python {

/// A copy of the dict that a caller gives for an input.
Tensor to_map(nb::handle value, const ValueInfo& input);

/// A dict, or for a sequence of maps a list of them.
nb::object map_to_python(const Tensor& map);

}  // namespace headrace::python
