#pragma once

#include "interpreter.h"

namespace headrace::python {

/// `headrace.Tensor`, which is how Python holds an array on a GPU.
void define_tensors(nb::module_& module);

}  // namespace headrace::python
