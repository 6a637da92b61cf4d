#include "rewrite/liveness/demands.h"

#include <ranges>

#include "rewrite/liveness/narrowing.h"

namespace headrace {

Liveness::Liveness(Graph& graph, DemandRules& rules) {
  for (const NamedValue& output : graph.outputs()) {
    add_use(output.value, {});
  }

  for (Node& node : std::views::reverse(graph.nodes())) {
    const Operation& operation = *node.op->operation;
    const bool is_read =
        std::ranges::any_of(node.outputs, [&](Value* output) { return uses_.contains(output); });
    if (operation.reads_only_shapes() || !(is_read || operation.has_effect())) {
      continue;
    }

    const std::optional<Demand> demand = demand_on(node);
    std::optional<Reads> reads =
        demand && can_narrow(node) ? rules.pass(node, *demand) : std::nullopt;

    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      Use use{.reader = &node};
      if (!reads) {
        use.demand = rules.source(node, input);
      } else if ((*reads)[input].kind == Read::Kind::aligned) {
        use.demand = {demand->set, (*reads)[input].part};
      }
      add_use(node.inputs[input], use);
    }

    if (reads) {
      narrow_nodes_.push_back({&node, *demand, std::move(*reads)});
    }
  }
  std::ranges::reverse(narrow_nodes_);
}

bool Liveness::is_whole(const Value* value) const {
  const auto found = uses_.find(value);
  return found != uses_.end() && !found->second.demand;
}

void Liveness::add_use(const Value* value, const Use& use) {
  Use& known = uses_.try_emplace(value, use).first.value();
  if (known.demand && known.demand != use.demand) {
    known = {.reader = use.reader};
  }
}

/// Scalars have no positions. The rules say whether a node that gives one too can be narrow.
std::optional<Demand> Liveness::demand_on(const Node& node) const {
  std::optional<Demand> demand;

  for (const Value* output : node.outputs) {
    const auto found = uses_.find(output);
    if (found == uses_.end() || output->facts.shape == Dims()) {
      continue;
    }

    const std::optional<Demand>& wanted = found->second.demand;
    if (!wanted || (demand && demand != wanted) || !has_twins(node, wanted->part.axis)) {
      return std::nullopt;
    }
    demand = wanted;
  }
  return demand;
}

}  // namespace headrace
