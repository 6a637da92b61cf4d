#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace headrace {

/// If the node is a Pad that only adds zeros, and as many in every call: how many before each axis,
/// and then how many after each.
std::optional<std::vector<std::int64_t>> added_zeros(const Node& node);

}  // namespace headrace
