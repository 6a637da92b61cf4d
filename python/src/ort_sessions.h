#pragma once

#include "interpreter.h"

namespace headrace::python {

/// What `headrace.onnxruntime` is written over. Its errors are that package's.
void define_ort_sessions(nb::module_& module);

}  // namespace headrace::python
