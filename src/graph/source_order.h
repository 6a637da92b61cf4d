#pragma once

#include <string>
#include <vector>

#include "graph/source.h"

namespace headrace {

/// The node's inputs, and what its subgraphs take from outer scopes.
std::vector<std::string_view> names_read_by(const NodeSource& node);

/// Puts the nodes, of subgraphs too, in an order that they can run in, keeping the given one where
/// it will do. Throws `ModelError` for a cycle.
void sort_nodes(GraphSource& graph);

/// Makes these values the outputs, and drops the nodes that they do not need. With `keeps_effects`,
/// nodes without outputs stay. Throws `InputError` for a name that the graph lacks.
void select_outputs(GraphSource& graph, const std::vector<std::string>& names, bool keeps_effects);

}  // namespace headrace
