#pragma once

#include <optional>

#include "headrace/session.h"
#include "interpreter.h"

namespace headrace::python {

/// A `headrace.Session` that is this one.
nb::object session_to_python(const Session& session);

/// Nothing for None.
std::optional<Session> to_session(nb::handle session);

/// From None, "auto" or a mapping.
State to_state(nb::handle state);

void define_sessions(nb::module_& module);

}  // namespace headrace::python
