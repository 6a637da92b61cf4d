#pragma once

#include <vector>

#include "lowering/exec_graph.h"

namespace headrace {

/// The values that must exist for the kernel to run: its inputs, and those that size or place its
/// buffers.
std::vector<ValueId> values_needed_by(const ExecGraph::Node& node);

/// The kernels that the node must wait for.
std::vector<KernelId> predecessors_of(const ExecGraph& graph, const ExecGraph::Node& node);

/// The values of the run stage that a body reads from the scopes around it.
std::vector<ValueId> find_outer_reads(const ExecGraph& graph, ScopeId scope);

/// Per kernel, whether an output, a check or an effect needs it.
std::vector<bool> find_live_kernels(const ExecGraph& graph);

}  // namespace headrace
