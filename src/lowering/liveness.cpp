#include "lowering/liveness.h"

namespace headrace {

std::vector<ValueId> values_needed_by(const ExecGraph::Node& node) {
  std::vector<ValueId> values = node.call.inputs;

  for (const Result& result : node.call.results) {
    if (result.size) {
      values.push_back(result.size->id);
    }
  }

  // Only the run stage has a memory plan.
  if (node.stage == Stage::run) {
    if (node.call.view) {
      values.push_back(node.call.view->is_view.id);
    }
    for (const KernelCall::Move& move : node.call.moves) {
      values.push_back(move.place.id);
    }
  }
  return values;
}

std::vector<KernelId> predecessors_of(const ExecGraph& graph, const ExecGraph::Node& node) {
  std::vector<KernelId> predecessors = node.call.after;

  for (const ValueId value : values_needed_by(node)) {
    if (const std::optional<KernelId> producer = graph.values()[value].producer) {
      predecessors.push_back(*producer);
    }
  }
  return predecessors;
}

std::vector<bool> find_live_kernels(const ExecGraph& graph) {
  std::vector<bool> is_live(graph.nodes().size());

  for (const ExecGraph::Output& output : graph.outputs()) {
    if (const std::optional<KernelId> producer = graph.values()[output.value].producer) {
      is_live[*producer] = true;
    }
  }

  for (std::size_t id = is_live.size(); id-- > 0;) {
    const ExecGraph::Node& node = graph.nodes()[id];

    if (is_live[id] || node.call.is_check || node.call.kernel.has_effect) {
      is_live[id] = true;
      for (const KernelId predecessor : predecessors_of(graph, node)) {
        is_live[predecessor] = true;
      }
    }
  }
  return is_live;
}

}  // namespace headrace
