#pragma once

#include "graph/expansion.h"
#include "graph/source.h"

namespace headrace {

/// Replaces each call of one of the model's own functions by its body, unless `registry` has an
/// operator of that name. Throws `ModelError` for a function that calls itself.
void inline_functions(ModelSource& model, const OperatorRegistry& registry);

}  // namespace headrace
