#pragma once

#include "graph/graph.h"

namespace headrace {

/// The one axis along which a Slice or a Gather picks from its first input, if the node is such.
std::optional<std::size_t> picked_axis(const Node& node);

/// Whether that node takes at most half of a fixed size, or no more however large an open one is.
/// Computing only what it takes is then worth a copy of its inputs.
bool picks_few(const Node& node, std::size_t axis);

}  // namespace headrace
