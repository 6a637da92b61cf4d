#pragma once

#include <functional>
#include <optional>

#include "headrace/stream.h"
#include "interpreter.h"

namespace headrace::python {

inline std::optional<Seconds> to_timeout(std::optional<double> seconds) {
  return seconds ? std::optional(Seconds(*seconds)) : std::nullopt;
}

/// An array as a tensor that keeps it alive for queued work.
Tensor lent(const Tensor& view, nb::handle array);

/// A `headrace.Future` for the call. `to_result` is called with the GIL, if the call succeeds.
nb::object make_future(const Future& future, bool has_deadline,
                       std::function<nb::object(const TensorMap&)> to_result);

void define_streams(nb::module_& module);

}  // namespace headrace::python
