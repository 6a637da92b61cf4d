#pragma once

#include "graph/import.h"
#include "lowering/emit/registries.h"

namespace headrace {

/// Applies every rewrite. Each is optional: the graph computes the same before and after, up to
/// rounding. Constants are folded by running them on `target`.
std::unique_ptr<Rewriter> make_optimizer(Graph& graph, const Target& target);

}  // namespace headrace
