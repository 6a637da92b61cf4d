#pragma once

#include <functional>
#include <optional>

#include "headrace/stream.h"
#include "interpreter.h"

namespace headrace::python {

inline std::optional<Seconds> to_timeout(std::optional<double> seconds) {
  return seconds ? std::optional(Seconds(*seconds)) : std::nullopt;
}

/// Runs an action that queues work. On a wrapped stream that waits for it, and it may need the GIL.
template <class Action>
auto queuing_on(const Stream* stream, const Action& action) {
  std::optional<ReleasedGil> released;
  if (stream != nullptr && stream->wraps_handle()) {
    released.emplace();
  }
  return action();
}

/// An array as a tensor that keeps it alive for queued work.
Tensor lent(const Tensor& view, nb::handle array);

/// A `headrace.Future` for the call. `to_result` is called with the GIL, if the call succeeds.
nb::object make_future(const Future& future, bool has_deadline,
                       std::function<nb::object(const TensorMap&)> to_result);

void define_streams(nb::module_& module);

}  // namespace headrace::python
