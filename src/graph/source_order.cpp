#include "graph/source_order.h"

#include <numeric>

#include "base/errors.h"
#include "base/hash.h"

namespace headrace {
namespace {

using Names = std::vector<std::string_view>;

FlatSet<std::string_view> names_defined_by(const GraphSource& graph) {
  FlatSet<std::string_view> names;
  for (const ValueInfo& input : graph.inputs) {
    names.insert(input.name);
  }
  for (const auto& constant : graph.constants) {
    names.insert(constant.first);
  }
  for (const NodeSource& node : graph.nodes) {
    names.insert(node.outputs.begin(), node.outputs.end());
  }
  return names;
}

FlatMap<std::string_view, std::size_t> find_producers(const GraphSource& graph) {
  FlatMap<std::string_view, std::size_t> producers;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& output : graph.nodes[index].outputs) {
      producers.try_emplace(output, index);
    }
  }
  return producers;
}

/// Keeps `roots` and the nodes that they depend on, each after its dependencies. The search has a
/// stack of its own, since a chain of nodes may be far deeper than the call stack.
void keep_in_order(GraphSource& graph, const std::vector<std::size_t>& roots) {
  enum class State : std::uint8_t { unseen, open, placed };

  struct Visit {
    std::size_t node;
    Names unvisited;
  };

  const auto producers = find_producers(graph);
  std::vector<State> states(graph.nodes.size(), State::unseen);
  std::vector<std::size_t> order;
  std::vector<Visit> stack;

  const auto enter = [&](std::size_t node) {
    if (states[node] == State::open) {
      fail<ModelError>("the graph has a cycle through the value '{}'",
                       graph.nodes[node].outputs.front());
    }
    if (states[node] == State::unseen) {
      states[node] = State::open;
      stack.push_back({node, names_read_by(graph.nodes[node])});
    }
  };

  for (const std::size_t root : roots) {
    for (enter(root); !stack.empty();) {
      Visit& visit = stack.back();
      if (visit.unvisited.empty()) {
        states[visit.node] = State::placed;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }

      const auto producer = producers.find(visit.unvisited.back());
      visit.unvisited.pop_back();
      if (producer != producers.end()) {
        enter(producer->second);
      }
    }
  }

  if (order.size() == graph.nodes.size() && std::ranges::is_sorted(order)) {
    return;
  }

  std::vector<NodeSource> nodes;
  nodes.reserve(order.size());
  for (const std::size_t index : order) {
    nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

[[noreturn]] void refuse_output(const GraphSource& graph, const std::string& name) {
  for_each_node(graph, [&](const NodeSource& node) {
    for (const GraphSource& subgraph : node.subgraphs) {
      if (!name.empty() && names_defined_by(subgraph).contains(name)) {
        fail<InputError>("the value '{}' cannot be an output, since it exists only in a {}'s {}",
                         name, node.type, subgraph.name);
      }
    }
  });
  fail<InputError>("the model has no value named '{}' to take as an output", name);
}

}  // namespace

Names names_read_by(const NodeSource& node) {
  Names names(node.inputs.begin(), node.inputs.end());

  for (const GraphSource& subgraph : node.subgraphs) {
    Names inner;
    for (const NodeSource& inner_node : subgraph.nodes) {
      std::ranges::copy(names_read_by(inner_node), std::back_inserter(inner));
    }
    for (const ValueInfo& output : subgraph.outputs) {
      inner.push_back(output.name);
    }

    const auto local = names_defined_by(subgraph);
    std::ranges::copy_if(inner, std::back_inserter(names),
                         [&](std::string_view name) { return !local.contains(name); });
  }

  std::erase(names, "");
  return names;
}

void sort_nodes(GraphSource& graph) {
  std::vector<std::size_t> all(graph.nodes.size());
  std::ranges::iota(all, 0);
  keep_in_order(graph, all);

  for (NodeSource& node : graph.nodes) {
    std::ranges::for_each(node.subgraphs, sort_nodes);
  }
}

void select_outputs(GraphSource& graph, const std::vector<std::string>& names, bool keeps_effects) {
  const auto defined = names_defined_by(graph);
  const auto producers = find_producers(graph);
  std::vector<ValueInfo> outputs;
  std::vector<std::size_t> roots;

  FlatMap<std::string_view, const ValueInfo*> declared;
  for (const ValueInfo& output : graph.outputs) {
    declared.try_emplace(output.name, &output);
  }

  for (const std::string& name : names) {
    if (name.empty() || !defined.contains(name)) {
      refuse_output(graph, name);
    }

    outputs.push_back(declared.contains(name) ? *declared.at(name) : ValueInfo{.name = name});

    if (producers.contains(name)) {
      roots.push_back(producers.at(name));
    }
  }

  for (std::size_t index = 0; keeps_effects && index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].outputs.empty()) {
      roots.push_back(index);
    }
  }

  std::ranges::move(graph.outputs, std::back_inserter(graph.annotations));
  graph.outputs = std::move(outputs);
  keep_in_order(graph, roots);
}

}  // namespace headrace
