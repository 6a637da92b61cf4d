#pragma once

#include "graph/graph.h"
#include "lowering/registries.h"

namespace headrace {

/// Applies every rewrite. Each is optional: the graph computes the same before and after, up to
/// rounding. Constants are folded by running them on `target`.
void optimize(Graph& graph, const Target& target);

}  // namespace headrace
