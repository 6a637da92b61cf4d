#include "graph/functions.h"

#include <unordered_map>
#include <utility>

#include "base/errors.h"

namespace headrace {
namespace {

/// Functions that call each other twice grow exponentially. No real model comes near these.
constexpr std::size_t max_inlined_nodes = 2'000'000;
constexpr std::size_t max_call_depth = 64;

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
  Inliner(const ModelSource& model, const OperatorRegistry& registry)
      : model_(model), registry_(registry) {}

  void inline_calls(std::vector<NodeSource>& nodes) {
    for (NodeSource& node : std::exchange(nodes, {})) {
      const auto function = model_.functions.find({node.domain, node.type});

      if (function == model_.functions.end() || registry_.entries().contains(function->first)) {
        for (GraphSource& subgraph : node.subgraphs) {
          inline_calls(subgraph.nodes);
        }
        nodes.push_back(std::move(node));
      } else {
        std::ranges::move(expand(node, function->second), std::back_inserter(nodes));
      }
    }
  }

 private:
  std::vector<NodeSource> expand(const NodeSource& call, const FunctionSource& function) {
    if (std::ranges::find(callers_, &function) != callers_.end()) {
      fail<ModelError>("the function '{}' calls itself", call.type);
    }
    if (!call.subgraphs.empty()) {
      fail<UnsupportedError>("a graph as an attribute of the function '{}' is not supported",
                             call.type);
    }

    if (call.attributes.contains(converter_attribute)) {
      fail<UnsupportedError>("a call of the function '{}' cannot name a converter", call.type);
    }

    const std::string prefix = fmt::format("{}#{}/", call.type, ++call_count_);
    std::vector<NodeSource> nodes = Instance(call, function, prefix).nodes();

    node_count_ += nodes.size() + 1;
    if (node_count_ > max_inlined_nodes || callers_.size() == max_call_depth) {
      fail<UnsupportedError>("functions may nest {} deep and expand to {} nodes, and no more",
                             max_call_depth, max_inlined_nodes);
    }

    callers_.push_back(&function);
    inline_calls(nodes);
    callers_.pop_back();
    return nodes;
  }

  const ModelSource& model_;
  const OperatorRegistry& registry_;
  std::vector<const FunctionSource*> callers_;
  std::size_t call_count_ = 0;
  std::size_t node_count_ = 0;
};

}  // namespace

void inline_functions(ModelSource& model, const OperatorRegistry& registry) {
  if (!model.functions.empty()) {
    Inliner(model, registry).inline_calls(model.graph.nodes);
  }
}

}  // namespace headrace
