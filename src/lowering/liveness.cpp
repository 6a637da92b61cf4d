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

std::vector<Lifetime> find_lifetimes(const ExecGraph& graph, const std::vector<bool>& is_live) {
  std::vector<Lifetime> lifetimes(graph.values().size());
  std::vector<Clock> kernel_ends(graph.nodes().size());
  std::array<Clock, max_logical_streams> stream_ends{};

  for (std::size_t id = 0; id < graph.nodes().size(); ++id) {
    const ExecGraph::Node& node = graph.nodes()[id];
    if (!is_live[id] || node.stage != Stage::run) {
      continue;
    }

    Clock start = stream_ends.at(node.call.stream);
    for (const KernelId predecessor : predecessors_of(graph, node)) {
      start = Clock::latest(start, kernel_ends[predecessor]);
    }

    Clock end = start;
    ++end.finished[node.call.stream];
    kernel_ends[id] = end;
    stream_ends[node.call.stream] = end;

    for (const ValueId input : node.call.inputs) {
      lifetimes[input].end = Clock::latest(lifetimes[input].end, end);
    }
    for (const ValueId output : node.outputs) {
      lifetimes[output] = {start, end};
    }
  }
  return lifetimes;
}

}  // namespace headrace
