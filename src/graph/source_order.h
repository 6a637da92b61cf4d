#pragma once

#include <string>
#include <vector>

#include "graph/source.h"

namespace headrace {

/// Puts the nodes, of subgraphs too, in an order that they can run in, keeping the given one where
/// it will do. Throws `ModelError` for a cycle.
void sort_nodes(GraphSource& graph);

/// Makes these values the outputs, and drops the nodes that they do not need. Throws `InputError`
/// for a name that the graph lacks.
void select_outputs(GraphSource& graph, const std::vector<std::string>& names);

}  // namespace headrace
