#include "lowering/lower.h"

#include <unordered_set>

#include "lowering/conversion.h"
#include "lowering/flatten.h"
#include "lowering/nested_call.h"

namespace headrace {
namespace {

class RegionLowering {
 public:
  RegionLowering(const Region& region, const Target& target, KernelCounts* counts)
      : region_(region), target_(target), counts_(counts), emit_(graph_, target) {}

  Program lower() {
    add_inputs();

    for (const Node* node : region_.nodes) {
      if (is_ready(*node)) {
        lower_node(*node);
      } else {
        deferred_nodes_.insert(node);
      }
    }

    graph_.set_origin({});
    add_outputs();
    return flatten(std::move(graph_), target_.device);
  }

 private:
  void add_inputs() {
    std::unordered_set<const Value*> read_by_rules;
    for (const Node* node : region_.nodes) {
      for (std::size_t index = 0; index < node->inputs.size(); ++index) {
        if (node->op->operation->reads_elements(index)) {
          read_by_rules.insert(node->inputs[index]);
        }
      }
    }

    for (const Value* value : region_.inputs) {
      const bool is_scalar = value->facts.shape && value->facts.shape->empty();
      const ExecGraph::Input input = graph_.add_input(read_by_rules.contains(value), is_scalar);

      TensorHandle tensor = emit_.view({.data = input.data}, input.layout);
      tensor.shape = shared_shape(emit_, value->facts, tensor.shape);
      tensors_.emplace(value, tensor);
    }
  }

  const TensorHandle& tensor_of(const Value* value) {
    if (value->is_constant() && !tensors_.contains(value)) {
      tensors_.emplace(value, emit_.constant_tensor(value->facts.elements));
    }
    return tensors_.at(value);
  }

  bool is_deferred(const Value* value) const { return deferred_nodes_.contains(value->producer); }

  /// Whether all that the node's rule reads is there by the end of the shape stage.
  bool is_ready(const Node& node) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Value* input = node.inputs[index];
      if (input == nullptr) {
        continue;
      }
      if (is_deferred(input) || (node.op->operation->reads_elements(index) &&
                                 graph_.stage_of(tensor_of(input).data.id) == Stage::run)) {
        return false;
      }
    }
    return true;
  }

  void lower_node(const Node& node) {
    std::vector<std::optional<TensorHandle>> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value* input : node.inputs) {
      inputs.push_back(input == nullptr ? std::nullopt : std::optional(tensor_of(input)));
    }

    try {
      graph_.set_origin(node.describe());
      Conversion conversion(node, std::move(inputs), emit_);
      target_.registries.converters.find(*node.op, target_.device.name())(conversion, emit_);

      for (std::size_t index = 0; index < node.outputs.size(); ++index) {
        tensors_.emplace(node.outputs[index], conversion.output(index));
      }
    } catch (Error& error) {
      add_context(error, node.describe());
      throw;
    }
  }

  void add_outputs() {
    const std::vector<Handle<Tensor>> nested_outputs = call_remainder();
    auto next_nested = nested_outputs.begin();

    for (const auto& [name, value] : region_.outputs) {
      graph_.add_output(
          name, is_deferred(value) ? (next_nested++)->id : emit_.deliver(tensor_of(value)).id);
    }
  }

  std::vector<Handle<Tensor>> call_remainder() {
    if (deferred_nodes_.empty()) {
      return {};
    }

    const Region rest = remainder();
    std::vector<TensorHandle> arguments;
    arguments.reserve(rest.inputs.size());
    for (const Value* input : rest.inputs) {
      arguments.push_back(tensor_of(input));
    }
    return emit_nested_call(emit_, headrace::lower(rest, target_, counts_), arguments);
  }

  /// The deferred nodes, and the constant work that feeds them: a weight that came in as an input
  /// would be packed at every call.
  Region remainder() {
    Region rest;
    std::ranges::copy_if(region_.outputs, std::back_inserter(rest.outputs),
                         [&](const NamedValue& output) { return is_deferred(output.value); });

    std::unordered_set<const Node*> members = deferred_nodes_;
    std::unordered_set<const Value*> seen;

    for (std::size_t index = region_.nodes.size(); index-- > 0;) {
      const Node* node = region_.nodes[index];
      if (!members.contains(node)) {
        continue;
      }
      rest.nodes.push_back(node);

      for (const Value* input : node->inputs) {
        if (input == nullptr || input->is_constant() || is_deferred(input) ||
            !seen.insert(input).second) {
          continue;
        }
        if (graph_.stage_of(tensor_of(input).data.id) == Stage::load) {
          members.insert(input->producer);
        } else {
          rest.inputs.push_back(input);
        }
      }
    }

    std::ranges::reverse(rest.nodes);
    return rest;
  }

  const Region& region_;
  const Target& target_;
  KernelCounts* counts_;

  ExecGraph graph_;
  Emitter emit_;
  std::unordered_map<const Value*, TensorHandle> tensors_;
  std::unordered_set<const Node*> deferred_nodes_;
};

}  // namespace

Region Region::whole(const Graph& graph) {
  Region region{.outputs = graph.outputs()};
  for (const Node& node : graph.nodes()) {
    region.nodes.push_back(&node);
  }
  for (const NamedValue& input : graph.inputs()) {
    region.inputs.push_back(input.value);
  }
  return region;
}

Program lower(const Region& region, const Target& target, KernelCounts* counts) {
  Program program = RegionLowering(region, target, counts).lower();

  for (std::size_t stage = 0; counts != nullptr && stage < stage_count; ++stage) {
    for (const StepDetails& step : program.stages[stage].details) {
      ++(*counts)[stage][std::string(step.kernel.name)];
    }
  }
  return program;
}

}  // namespace headrace
