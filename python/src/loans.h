#pragma once

#include <memory>
#include <optional>

#include "interpreter.h"

// The pool's threads take the GIL only to run a user's callback, since it stalls them behind Python
// code. So they hand Python objects back through a mailbox, which a Python thread empties.

namespace headrace::python {

/// Keeps the object alive. Any thread may drop the result, with or without the GIL.
std::shared_ptr<void> lend(nb::handle object);

/// What `lend` was given, or an invalid handle for any other owner.
nb::handle lent_object(const std::shared_ptr<void>& owner);

/// Must be called once, at import.
void prepare_loans();

/// Waits for objects whose loans have ended, for at most `timeout` seconds.
nb::list collect_returned(std::optional<double> timeout);

}  // namespace headrace::python
