#pragma once

#include <memory>

#include "graph/graph.h"
#include "runtime/program/step_origin.h"

namespace headrace {

/// What the node's steps remember of it, once the graph is gone.
std::shared_ptr<const StepOrigin> origin_of_steps(const Node& node);

}  // namespace headrace
