#pragma once

#include <nanobind/nanobind.h>

#include "headrace/model.h"

namespace headrace::python {

/// As the records of `headrace._slicing`.
nanobind::list regions_to_python(const std::vector<Plan::Region>& regions);

}  // namespace headrace::python
