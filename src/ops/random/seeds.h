#pragma once

#include <cstdint>

#include "graph/source.h"

namespace headrace {

/// Gives each random node, of subgraphs too, a seed that follows from `seed` and from its place in
/// the graph. A node's own attribute still comes first.
void seed_random_nodes(GraphSource& graph, std::uint64_t seed);

}  // namespace headrace
