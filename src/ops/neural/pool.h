#pragma once

#include "graph/graph.h"
#include "ops/neural/window.h"

namespace headrace {

/// Null unless the node is a MaxPool without indices.
const WindowGeometry* max_pool_geometry(const Node& node);

}  // namespace headrace
