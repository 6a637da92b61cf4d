#pragma once

#include <functional>
#include <optional>

#include "api/calls/task_queue.h"
#include "interpreter.h"

namespace headrace::python {

/// A timeout in seconds, or None.
Deadline to_deadline(std::optional<double> timeout);

/// An `Interruption::Poll` that runs Python's signal handlers. If it returns true, one of them has
/// raised an exception, which is then the current Python error.
bool poll_signals();

/// An array as a tensor that keeps it alive for queued work.
Tensor lent(const Tensor& view, nb::handle array);

/// A `headrace.Future` for the task. `to_result` is called with the GIL, if the task succeeds.
nb::object make_future(const std::shared_ptr<Task>& task,
                       std::function<nb::object(std::span<const CallOutput>)> to_result);

void define_streams(nb::module_& module);

}  // namespace headrace::python
