#pragma once

#include <functional>

#include "graph/source.h"

namespace headrace {

/// The function that a node calls, or null.
using FindFunction = std::function<const FunctionSource*(const NodeSource&)>;

/// Works out what the model would grow to, without expanding anything: functions that call each
/// other twice grow exponentially. Throws `UnsupportedError` past a limit, and `ModelError` for a
/// function that calls itself.
void check_function_limits(const ModelSource& model, const FindFunction& find_function);

}  // namespace headrace
