#pragma once

#include "lowering/exec_graph/exec_graph.h"
#include "runtime/device/device.h"
#include "runtime/program/program.h"

namespace headrace {

/// Drops the dead kernels, sorts the others into their stages, and gives each value a slot.
Program flatten(ExecGraph graph, const Device& device, int threads = 1);

}  // namespace headrace
