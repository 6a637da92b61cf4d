#pragma once

#include <algorithm>
#include <vector>

#include "lowering/exec_graph/exec_graph.h"

namespace headrace {

/// Visits the kernels that the node must wait for, some perhaps twice: those that make its inputs,
/// and the values that size or place its buffers.
template <class Visitor>
void for_each_predecessor(const ExecGraph& graph, const ExecGraph::Node& node,
                          const Visitor& visit) {
  const auto visit_producer = [&](ValueId value) {
    if (const std::optional<KernelId> producer = graph.values()[value].producer) {
      visit(*producer);
    }
  };

  std::ranges::for_each(node.call.after, visit);
  std::ranges::for_each(node.call.inputs, visit_producer);

  for (const Result& result : node.call.results) {
    if (result.size) {
      visit_producer(result.size->id);
    }
  }

  // Only the run stage has a memory plan.
  if (node.stage == Stage::run) {
    if (node.call.view) {
      visit_producer(node.call.view->is_view.id);
    }
    for (const KernelCall::Move& move : node.call.moves) {
      visit_producer(move.place.id);
    }
  }
}

/// The values of the run stage that a closure reads from the scopes around it.
std::vector<ValueId> find_outer_reads(const ExecGraph& graph, ScopeId scope);

/// Per kernel, whether an output, a check or an effect needs it.
std::vector<bool> find_live_kernels(const ExecGraph& graph);

/// The live kernels of the load stage, each as late as its last reader. Packing holds a weight
/// twice for a moment, and the largest is often a table that the first layer and the last one
/// share. By the last, the others have made room.
std::vector<KernelId> order_load_stage(const ExecGraph& graph, const std::vector<bool>& is_live);

}  // namespace headrace
