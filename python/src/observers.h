#pragma once

#include <memory>

#include "headrace/observer.h"
#include "interpreter.h"

namespace headrace::python {

/// From a `headrace.Profile` or a function of one event. Null for None.
std::shared_ptr<Observer> to_observer(nb::handle observer);

void define_observers(nb::module_& module);

}  // namespace headrace::python
