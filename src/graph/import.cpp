#include "graph/import.h"

#include <fmt/ranges.h>

#include "base/errors.h"
#include "graph/source_order.h"

namespace headrace {
namespace {

int opset_of(const ModelSource& model, const NodeSource& node) {
  const auto found = model.opsets.find(node.domain);
  return found == model.opsets.end() ? 1 : found->second;
}

void count_missing_operators(const ModelSource& model, const GraphSource& graph,
                             const OperatorRegistry& registry,
                             std::map<std::string, std::size_t>& counts) {
  for (const NodeSource& node : graph.nodes) {
    const int opset = opset_of(model, node);

    if (registry.find(node.domain, node.type, opset) == nullptr) {
      const bool has_later_version = registry.entries().contains({node.domain, node.type});
      ++counts[qualified_type(node) +
               (has_later_version ? fmt::format(" at opset {}", opset) : "")];
    }
    for (const GraphSource& subgraph : node.subgraphs) {
      count_missing_operators(model, subgraph, registry, counts);
    }
  }
}

void require_support(const ModelSource& model, const OperatorRegistry& registry) {
  std::map<std::string, std::size_t> counts;
  count_missing_operators(model, model.graph, registry, counts);

  std::vector<std::string> missing;
  missing.reserve(counts.size());
  for (const auto& [name, count] : counts) {
    missing.push_back(fmt::format("{} ({} {})", name, count, count == 1 ? "node" : "nodes"));
  }

  const auto opset = model.opsets.find("");
  if (opset != model.opsets.end() && opset->second > newest_opset) {
    missing.push_back(fmt::format("opset {} (the newest is {})", opset->second, newest_opset));
  }

  missing.insert(missing.end(), model.unsupported.begin(), model.unsupported.end());
  if (!missing.empty()) {
    fail<UnsupportedError>("the model needs what Headrace does not support: {}",
                           fmt::join(missing, ", "));
  }
}

/// Only an input's type, rank and fixed sizes bind. Names are labels, so each other size is
/// unknown.
Facts declared_facts(const ValueInfo& input) {
  if (input.dtype == DataType::undefined) {
    fail<ModelError>("the input '{}' has no type", input.name);
  }

  Facts facts{.dtype = input.dtype};
  if (input.shape) {
    facts.shape.emplace();
    for (const Dimension& dimension : *input.shape) {
      const auto* size = std::get_if<std::int64_t>(&dimension);
      facts.shape->push_back(size != nullptr && *size >= 0 ? Dim(*size) : Dim::unknown());
    }
  }
  return facts;
}

class Importer {
 public:
  Importer(const ModelSource& model, const OperatorRegistry& registry, Graph& graph)
      : model_(model), registry_(registry), graph_(graph) {}

  void import(const GraphSource& source) {
    for (const ValueInfo& input : source.inputs) {
      define(input.name, graph_.add_input(input.name, declared_facts(input)));
    }
    for (const auto& [name, tensor] : source.constants) {
      define(name, graph_.add_constant(tensor));
    }
    for (const NodeSource& node : source.nodes) {
      import_node(node);
    }
    for (const ValueInfo& output : source.outputs) {
      import_output(output);
    }
  }

 private:
  void define(const std::string& name, Value* value) {
    if (!values_.emplace(name, value).second) {
      fail<ModelError>("the value '{}' is defined twice", name);
    }
  }

  Value* find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      fail<ModelError>("the value '{}' is used but never defined", name);
    }
    return found->second;
  }

  void import_node(const NodeSource& node) {
    std::span<const std::string> outputs = node.outputs;
    while (!outputs.empty() && outputs.back().empty()) {
      outputs = outputs.first(outputs.size() - 1);
    }

    // Many files leave their nodes unnamed; a value always has a name.
    const bool is_named = !node.name.empty() || outputs.empty();
    const Origin* origin = graph_.add_origin({is_named ? node.name : outputs.front(), node.type});

    try {
      std::vector<Value*> inputs;
      inputs.reserve(node.inputs.size());
      for (const std::string& name : node.inputs) {
        inputs.push_back(name.empty() ? nullptr : find(name));
      }

      const Definition definition{node.domain, node.type, opset_of(model_, node), node.attributes,
                                  outputs.size()};
      const std::vector<Value*> results =
          Expansion::expand(graph_, registry_, definition, std::move(inputs), origin);

      for (std::size_t index = 0; index < outputs.size(); ++index) {
        if (!outputs[index].empty()) {
          define(outputs[index], results[index]);
        }
      }
    } catch (Error& error) {
      add_context(error, origin->describe());
      throw;
    }
  }

  void import_output(const ValueInfo& output) {
    Value* value = find(output.name);
    if (output.dtype != DataType::undefined && output.dtype != value->facts.dtype) {
      fail<ModelError>("the output '{}' is declared as {}, but is computed as {}", output.name,
                       output.dtype, value->facts.dtype);
    }
    graph_.add_output(output.name, value);
  }

  const ModelSource& model_;
  const OperatorRegistry& registry_;
  Graph& graph_;
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace

std::string qualified_type(const NodeSource& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

std::unique_ptr<Graph> import_graph(ModelSource source, const OperatorRegistry& registry) {
  require_support(source, registry);
  sort_nodes(source.graph);

  auto graph = std::make_unique<Graph>();
  Importer(source, registry, *graph).import(source.graph);
  return graph;
}

}  // namespace headrace
