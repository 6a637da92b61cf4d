#pragma once

#include "graph/graph.h"
#include "runtime/slice_plan.h"

namespace headrace {

/// Follows the first open axis 0 of an input through an optimized graph. If every node treats it
/// apart and every output has it, gives the axes and the weights of the rule for slicing along it.
std::optional<SliceRule> find_batch_axis(const Graph& graph);

}  // namespace headrace
