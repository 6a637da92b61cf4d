#pragma once

#include "interpreter.h"

namespace headrace::python {

/// Adds the half of `headrace.as_strided` that follows the conversion of its arguments.
void define_as_strided(nb::module_& module);

}  // namespace headrace::python
