#pragma once

#include "headrace/mock.h"
#include "interpreter.h"

namespace headrace::python {

/// From a bool or a `headrace.Mock`.
std::variant<bool, Mock> to_mock(nb::handle mock);

/// From a list of paths and of what `headrace.operator` makes.
std::vector<Plugin> to_plugins(nb::handle plugins);

void define_plugins(nb::module_& module);

}  // namespace headrace::python
