#pragma once

#include "graph/import.h"
#include "lowering/emit/registries.h"
#include "rewrite/liveness/liveness.h"

namespace headrace {

/// Applies every rewrite. Each is optional: the graph computes the same before and after, up to
/// rounding and what `requests` asks. Constants are folded by running them on `target`. `summary`
/// is told what is skipped.
std::unique_ptr<Rewriter> make_optimizer(Graph& graph, const Target& target,
                                         OutputRequests requests, Summary& summary);

}  // namespace headrace
