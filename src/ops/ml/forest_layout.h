#pragma once

#include "ops/ml/trees.h"
#include "primitives/forest.h"

namespace headrace {

/// Takes time and memory in proportion to the nodes, however they are shared. Throws `ModelError`
/// for a cycle. `Number` is float or double.
template <class Number>
Forest<Number> lay_out_forest(const Trees& trees, Aggregate aggregate);

}  // namespace headrace
