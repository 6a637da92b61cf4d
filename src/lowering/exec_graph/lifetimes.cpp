#include "lowering/exec_graph/lifetimes.h"

#include <algorithm>
#include <set>

namespace headrace {
namespace {

/// Its outputs, and what reports read.
std::vector<ValueId> results_of(const ExecGraph::Scope& scope) {
  std::vector<ValueId> values;
  std::ranges::transform(scope.outputs, std::back_inserter(values), &ExecGraph::Output::value);

  for (const NodeLayouts<ValueId>& member : scope.members) {
    values.append_range(member.inputs);
    values.append_range(member.outputs);
  }
  return values;
}

}  // namespace

std::vector<ValueId> find_outer_reads(const ExecGraph& graph, ScopeId scope) {
  std::set<ValueId> seen;
  std::vector<ValueId> pending = results_of(graph.scope(scope));
  std::vector<ValueId> reads;

  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();

    const ExecGraph::Value& value = graph.values()[id];
    if (value.stage != Stage::run || !seen.insert(id).second) {
      continue;
    }

    if (value.scope != scope) {
      reads.push_back(id);
    } else if (value.producer) {
      const std::vector<ValueId>& inputs = graph.nodes()[*value.producer].call.inputs;
      pending.append_range(inputs);
    }
  }
  return reads;
}

std::vector<bool> find_live_kernels(const ExecGraph& graph) {
  std::vector<bool> is_live(graph.nodes().size());

  const auto keep = [&](ValueId value) {
    if (const std::optional<KernelId> producer = graph.values()[value].producer) {
      is_live[*producer] = true;
    }
  };

  std::ranges::for_each(results_of(graph.scope(0)), keep);

  for (std::size_t id = is_live.size(); id-- > 0;) {
    const ExecGraph::Node& node = graph.nodes()[id];

    if (is_live[id] || node.call.is_check || node.call.kernel.has_effect) {
      is_live[id] = true;
      for_each_predecessor(graph, node, [&](KernelId predecessor) { is_live[predecessor] = true; });
      if (node.call.closure) {
        std::ranges::for_each(results_of(graph.scope(*node.call.closure)), keep);
      }
    }
  }
  return is_live;
}

std::vector<KernelId> order_load_stage(const ExecGraph& graph, const std::vector<bool>& is_live) {
  // A kernel's turn is that of its first reader in the load stage, or else of its last reader.
  const auto count = static_cast<KernelId>(is_live.size());
  std::vector<KernelId> last_readers(count, 0);
  std::vector<KernelId> turns(count, count);
  std::vector<KernelId> order;

  for (KernelId id = count; id-- > 0;) {
    const ExecGraph::Node& node = graph.nodes()[id];
    if (!is_live[id]) {
      continue;
    }

    const bool is_load = node.stage == Stage::load;
    if (is_load) {
      turns[id] = turns[id] < count ? turns[id] : std::max(last_readers[id], id);
      order.push_back(id);
    }
    for_each_predecessor(graph, node, [&](KernelId earlier) {
      if (is_load) {
        turns[earlier] = std::min(turns[earlier], turns[id]);
      } else {
        last_readers[earlier] = std::max(last_readers[earlier], id);
      }
    });
  }

  std::ranges::sort(order, {}, [&](KernelId id) { return std::pair(turns[id], id); });
  return order;
}

}  // namespace headrace
