#include "graph/functions.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/errors.h"
#include "graph/definition.h"
#include "graph/function_limits.h"

namespace headrace {
namespace {

/// Turns a copy of a function's body into the nodes of one call.
class Instance {
 public:
  Instance(const NodeSource& call, const FunctionSource& function, std::string prefix)
      : call_(call), function_(function), prefix_(std::move(prefix)) {
    const std::vector<ValueInfo>& inputs = function.body.inputs;
    if (call.inputs.size() > inputs.size() || call.outputs.size() > function.body.outputs.size()) {
      fail<ModelError>("a call of the function '{}' has too many inputs or outputs", call.type);
    }

    for (std::size_t index = 0; index < inputs.size(); ++index) {
      arguments_[inputs[index].name] = index < call.inputs.size() ? call.inputs[index] : "";
    }
  }

  std::vector<NodeSource> nodes() const {
    GraphSource body = function_.body;
    bind(body);

    for (std::size_t index = 0; index < call_.outputs.size(); ++index) {
      if (!call_.outputs[index].empty()) {
        body.nodes.push_back({.type = "Identity",
                              .inputs = {body.outputs[index].name},
                              .outputs = {call_.outputs[index]}});
      }
    }
    return std::move(body.nodes);
  }

 private:
  void rename(std::string& name) const {
    const auto argument = arguments_.find(name);
    if (argument != arguments_.end()) {
      name = argument->second;
    } else if (!name.empty()) {
      name = prefix_ + name;
    }
  }

  void bind(GraphSource& graph) const {
    for (auto* values : {&graph.inputs, &graph.outputs, &graph.annotations}) {
      for (ValueInfo& value : *values) {
        rename(value.name);
      }
    }
    for (auto& constant : graph.constants) {
      rename(constant.first);
    }
    for (NodeSource& node : graph.nodes) {
      bind(node);
    }
  }

  void bind(NodeSource& node) const {
    for (auto* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        rename(name);
      }
    }
    for (GraphSource& subgraph : node.subgraphs) {
      bind(subgraph);
    }

    for (const auto& [name, parameter] : std::exchange(node.attribute_references, {})) {
      for (const Attributes* given : {&call_.attributes, &function_.default_attributes}) {
        if (const auto found = given->find(parameter); found != given->end()) {
          node.attributes.emplace(name, found->second);
        }
      }
    }
  }

  const NodeSource& call_;
  const FunctionSource& function_;
  std::string prefix_;
  std::unordered_map<std::string, std::string> arguments_;
};

class Inliner {
 public:
  Inliner(const ModelSource& model, const FindFunction& find_function)
      : model_(model), find_function_(find_function) {}

  void inline_calls(std::vector<NodeSource>& nodes) {
    for (NodeSource& node : std::exchange(nodes, {})) {
      add(std::move(node), nodes);
    }
  }

 private:
  void add(NodeSource node, std::vector<NodeSource>& nodes) {
    const FunctionSource* function = find_function_(node);
    if (function == nullptr) {
      for (GraphSource& subgraph : node.subgraphs) {
        inline_calls(subgraph.nodes);
      }
      nodes.push_back(std::move(node));
      return;
    }

    if (!node.subgraphs.empty()) {
      fail<UnsupportedError>("a graph as an attribute of the function '{}' is not supported",
                             node.type);
    }
    if (node.attributes.contains(converter_attribute)) {
      fail<UnsupportedError>("a call of the function '{}' cannot name a converter", node.type);
    }

    check_attributes(node, *function);

    const std::string prefix = fmt::format("{}#{}/", node.type, ++call_count_);
    for (NodeSource& inner : Instance(node, *function, prefix).nodes()) {
      add(std::move(inner), nodes);
    }
  }

  /// A misspelled attribute would leave the function with its default.
  void check_attributes(const NodeSource& call, const FunctionSource& function) {
    const auto [entry, is_new] = known_attributes_.try_emplace(&function);
    std::unordered_set<std::string_view>& known = entry->second;

    if (is_new) {
      known.insert(function.attribute_names.begin(), function.attribute_names.end());
      for (const auto& [name, value] : function.default_attributes) {
        known.insert(name);
      }
      for_each_node(function.body, [&](const NodeSource& node) {
        for (const auto& [name, parameter] : node.attribute_references) {
          known.insert(parameter);
        }
      });
    }

    const Definition definition{call.domain, call.type, model_.opset_of(call), call.attributes};
    definition.require_known([&](std::string_view name) {
      return known.contains(name) || name.starts_with("headrace.");
    });
  }

  const ModelSource& model_;
  const FindFunction& find_function_;
  std::unordered_map<const FunctionSource*, std::unordered_set<std::string_view>> known_attributes_;
  std::size_t call_count_ = 0;
};

}  // namespace

void inline_functions(ModelSource& model, const OperatorRegistry& registry) {
  if (model.functions.empty()) {
    return;
  }

  const FindFunction find_function = [&](const NodeSource& node) {
    const auto found = model.functions.find({node.domain, node.type, node.overload});
    const bool is_call =
        found != model.functions.end() && !registry.entries().contains({node.domain, node.type});
    return is_call ? &found->second : nullptr;
  };

  check_function_limits(model, find_function);
  Inliner(model, find_function).inline_calls(model.graph.nodes);
}

}  // namespace headrace
