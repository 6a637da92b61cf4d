#include "lowering/lower.h"

#include <map>

#include "graph/shapes.h"
#include "lowering/emit/conversion.h"
#include "lowering/emit/nested_call.h"
#include "lowering/exec_graph/flatten.h"
#include "lowering/listener.h"
#include "lowering/origins.h"
#include "lowering/slices/slicing.h"

namespace headrace {
namespace {

/// A program is lowered, run and freed from within the one around it, so this bounds the stack. A
/// mixture of experts has a level for each of its layers, and a detector a few dozen.
constexpr std::size_t max_nesting = 256;

/// Each level looks at all the nodes within it, so this bounds the time. A mixture of 60 experts in
/// 24 layers comes to about a million.
constexpr std::size_t max_enclosing_nodes = 4'000'000;

/// Sharing a tensor takes about 100 ns longer than copying one of a few elements.
bool is_quick_to_copy(const Facts& facts) {
  constexpr std::int64_t most_elements = 256;
  return facts.has_fixed_shape() && element_count(to_shape(*facts.shape)) <= most_elements;
}

/// No device's kernel takes strings, not even to copy them.
bool holds_strings(const Value* value) {
  return value != nullptr && value->facts.dtype == DataType::string;
}

class ProgramLowering {
 public:
  ProgramLowering(const GraphPart& part, const Target& target)
      : part_(part),
        target_(target),
        emit_(graph_, target),
        slicer_(emit_, 0, values_, part.slice_regions, part.nodes) {
    for (const VariableUse& use : part.variables) {
      if (use.input && use.output && target.device.is_host()) {
        updates_[{part.inputs[*use.input], part.outputs[*use.output].value}] = &use;
      }
    }
  }

  /// The remainder is lowered by recursion, hundreds deep. The other parts are not inlined, so
  /// that their locals are off the stack meanwhile.
  Program lower() {
    lower_ready_nodes();
    if (!deferred_nodes_.empty()) {
      const GraphPart rest = take_remainder();
      call_remainder(rest, headrace::lower(rest, target_));
    }
    return finish();
  }

 private:
  [[gnu::noinline]] void lower_ready_nodes() {
    add_inputs();

    for (const Node* node : part_.nodes) {
      if (is_ready(*node)) {
        lower_node(*node);
      } else {
        deferred_nodes_.insert(node);
      }
      slicer_.pass(*node);
    }

    graph_.set_origin({});
    emit_.set_placement(Place::device, 0);
  }

  Place border_place() const { return part_.is_resident ? Place::device : Place::host; }

  void add_inputs() {
    const std::vector<bool> is_key = part_.find_key_inputs();

    for (std::size_t index = 0; index < part_.inputs.size(); ++index) {
      const Value* value = part_.inputs[index];
      if (!value->facts.is_array()) {
        values_.try_emplace(value, graph_.add_dynamic_input());
        continue;
      }

      const bool is_scalar = value->facts.shape && value->facts.shape->empty();
      const Place place = is_key[index] || holds_strings(value) ? Place::host : border_place();
      const ExecGraph::Input input = graph_.add_input(is_key[index], is_scalar, place);

      TensorHandle tensor = emit_.view({.data = input.data}, input.layout);
      tensor.shape = shared_shape(emit_, value->facts, tensor.shape);
      values_.try_emplace(value, tensor);
    }
  }

  const LoweredValue& lowered(const Value* value) {
    if (!values_.contains(value)) {
      values_.try_emplace(
          value, value == nullptr ? LoweredValue() : emit_.constant_tensor(value->facts.elements));

      if (holds_strings(value)) {
        text_.push_back(value->facts.elements.owner());
      }
    }
    return values_.at(value);
  }

  template <class Values>
  std::vector<LoweredValue> lowered(const std::vector<Values>& values) {
    std::vector<LoweredValue> results;
    results.reserve(values.size());
    for (const Value* value : values) {
      results.push_back(lowered(value));
    }
    return results;
  }

  /// When the value's elements are there.
  Stage stage_of(const Value* value) {
    const auto* tensor = std::get_if<TensorHandle>(&lowered(value));
    return tensor == nullptr ? Stage::run : graph_.stage_of(tensor->data.id);
  }

  bool is_deferred(const Value* value) const { return deferred_nodes_.contains(value->producer); }

  /// Whether all that the node's rule reads is there by the end of the shape stage.
  bool is_ready(const Node& node) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Value* input = node.inputs[index];
      if (input == nullptr) {
        continue;
      }
      if (is_deferred(input)) {
        return false;
      }

      const Operation& operation = *node.op->operation;
      const bool lacks_shape =
          !operation.is_dynamic() && !std::holds_alternative<TensorHandle>(lowered(input));
      if (lacks_shape || (operation.reads_elements(index) && stage_of(input) == Stage::run)) {
        return false;
      }
    }
    return true;
  }

  /// Whether the node makes a small result from what the host has before the run stage.
  bool is_shape_arithmetic(const Conversion& node) const {
    const auto is_early_on_host = [&](const LoweredValue& input) {
      const auto* tensor = std::get_if<TensorHandle>(&input);
      return tensor == nullptr ||
             (!emit_.is_on_device(*tensor) && graph_.stage_of(tensor->data.id) != Stage::run);
    };

    return std::ranges::all_of(node.lowered_inputs(), is_early_on_host) &&
           std::ranges::all_of(node.output_shapes(),
                               [&](Handle<Layout> shape) { return emit_.is_small(shape); });
  }

  /// The variable whose old value and new one are the two sides of that extension, or null. The old
  /// one must lie in the caller's memory, which one that decides a shape does not.
  const VariableUse* find_variable(const Node& node, const Extension& extension) {
    const Value* input = node.inputs[extension.input];
    const auto found = updates_.find({input, node.outputs[extension.output]});
    return found != updates_.end() && stage_of(input) == Stage::run ? found->second : nullptr;
  }

  /// Converts the node, and returns whether it has accepted a variable's memory for an output.
  bool convert(Conversion& conversion) {
    const Node& node = conversion.node();
    for (const Extension& extension : node.findings.extensions) {
      if (find_variable(node, extension) != nullptr) {
        conversion.offer_extension(extension);
      }
    }

    const bool is_for_host = is_shape_arithmetic(conversion) ||
                             std::ranges::any_of(node.inputs, holds_strings) ||
                             std::ranges::any_of(node.outputs, holds_strings);
    try {
      conversion.convert(is_for_host ? Place::host : Place::device);
    } catch (const MissingKernel&) {
      // All of the node moves, since its kernels may pass packed forms to each other. Those that
      // were emitted have no readers.
      conversion.convert(Place::host);
    }

    bool grows = false;
    for (const Extension& extension : node.findings.extensions) {
      const auto& output = std::get<TensorHandle>(conversion.output(extension.output));
      if (output.layout == conversion.extended_layout(extension.output)) {
        const VariableUse& use = *find_variable(node, extension);
        growths_[*use.output] = {*use.input, extension.axis};
        grows = true;
      }
    }
    return grows;
  }

  bool has_effect_since(std::size_t first_kernel) const {
    return std::ranges::any_of(
        std::span(graph_.nodes()).subspan(first_kernel),
        [](const ExecGraph::Node& node) { return node.call.kernel.has_effect; });
  }

  void lower_node(const Node& node) {
    try {
      for (LoweringListener* listener : target_.listeners) {
        listener->begin_node(node);
      }
      const std::shared_ptr<const StepOrigin> origin = origin_of_steps(node);
      graph_.set_origin(origin);
      const std::size_t first_kernel = graph_.nodes().size();
      Conversion conversion(node, lowered(node.inputs), emit_);
      const bool grows = convert(conversion);

      for (std::size_t index = 0; index < node.outputs.size(); ++index) {
        values_.try_emplace(node.outputs[index], conversion.output(index));
      }
      slicer_.add(node, {conversion.lowered_inputs(), conversion.halo(),
                         !grows && !has_effect_since(first_kernel), origin});

      for (LoweringListener* listener : target_.listeners) {
        report_end(node, *listener);
      }
    } catch (Error& error) {
      add_context(error, node.describe());
      throw;
    }
  }

  void report_end(const Node& node, LoweringListener& listener) {
    const Stage stage = node.outputs.empty() ? Stage::run : stage_of(node.output());
    const auto* result =
        node.outputs.empty() ? nullptr : std::get_if<TensorHandle>(&lowered(node.output()));

    if (!target_.device.is_host() && stage == Stage::run && !node.findings.is_view &&
        (result == nullptr || !emit_.is_on_device(*result))) {
      listener.leave_on_host(node);
    }
    listener.end_node(node, stage);
  }

  /// Whether it is all of a weight or an input, or what a plan may make a view of one. The copy
  /// kernel is quicker with other views, such as slices, and frees them of the rest.
  bool is_passed_on(const TensorHandle& tensor) const {
    const bool is_dense = tensor.layout == tensor.shape;
    std::optional<KernelId> producer = graph_.values()[tensor.data.id].producer;
    if (!producer || graph_.stage_of(tensor.data.id) == Stage::load) {
      return is_dense || !graph_.values()[tensor.layout.id].producer;
    }

    while (producer && graph_.nodes()[*producer].call.view) {
      producer = graph_.values()[graph_.nodes()[*producer].call.view->source.id].producer;
    }
    return !producer;
  }

  [[gnu::noinline]] void call_remainder(const GraphPart& rest, Program&& program) {
    const std::vector<LoweredValue> results =
        emit_nested_call(emit_, std::move(program), lowered(rest.inputs));

    for (std::size_t index = 0; index < results.size(); ++index) {
      values_.try_emplace(rest.outputs[index].value, results[index]);
    }
  }

  [[gnu::noinline]] Program finish() {
    for (std::size_t index = 0; index < part_.outputs.size(); ++index) {
      const auto& [name, value] = part_.outputs[index];
      const auto* tensor = std::get_if<TensorHandle>(&lowered(value));

      if (tensor == nullptr) {
        graph_.add_output(name, std::get<Handle<Tensor>>(lowered(value)).id);
      } else if (growths_.contains(index)) {
        graph_.add_output(name, tensor->data.id, growths_.at(index));
      } else if (target_.passes_values_on && !is_quick_to_copy(value->facts) &&
                 is_passed_on(*tensor)) {
        graph_.add_output(name, emit_owned(emit_, *tensor).id);
      } else {
        graph_.add_output(name, emit_.deliver(*tensor, border_place()).id);
      }
    }

    Program program = flatten(std::move(graph_), target_.device, target_.threads);
    program.is_resident = part_.is_resident;
    program.text = std::move(text_);
    for (std::size_t index = 0; index < part_.outputs.size(); ++index) {
      program.outputs[index].updated_input = find_updated_input(*part_.outputs[index].value);
    }
    return program;
  }

  std::optional<std::size_t> find_updated_input(const Value& output) const {
    const Node* node = output.producer;
    const std::optional<std::size_t> input =
        node != nullptr && node->output() == &output ? node->findings.updated_input : std::nullopt;
    if (!input || !node->is_only_reader(*input) || !target_.device.is_host()) {
      return std::nullopt;
    }

    const auto found = std::ranges::find(part_.inputs, node->inputs[*input]);
    return found == part_.inputs.end() ? std::nullopt : std::optional(found - part_.inputs.begin());
  }

  /// The deferred nodes, and the constant work that feeds them: a weight that came in as an input
  /// would be packed at every call.
  GraphPart take_remainder() {
    GraphPart rest{.slice_regions = part_.slice_regions};
    std::ranges::copy_if(part_.outputs, std::back_inserter(rest.outputs),
                         [&](const NamedValue& output) { return is_deferred(output.value); });

    FlatSet<const Node*> constant_work;
    FlatSet<const Value*> seen;

    for (std::size_t index = part_.nodes.size(); index-- > 0;) {
      const Node* node = part_.nodes[index];
      if (!deferred_nodes_.contains(node) && !constant_work.contains(node)) {
        continue;
      }
      rest.nodes.push_back(node);

      for (const Value* input : node->inputs) {
        if (input == nullptr || input->is_constant() || is_deferred(input) ||
            !seen.insert(input).second) {
          continue;
        }
        if (stage_of(input) == Stage::load) {
          constant_work.insert(input->producer);
        } else {
          rest.inputs.push_back(input);
        }
      }
    }

    std::ranges::reverse(rest.nodes);
    deferred_nodes_ = {};
    return rest;
  }

  const GraphPart& part_;
  const Target& target_;

  ExecGraph graph_;
  Emitter emit_;
  LoweredValues values_;
  RegionSlicer slicer_;
  FlatSet<const Node*> deferred_nodes_;
  std::vector<std::shared_ptr<void>> text_;

  /// The variables that are read and assigned, by their old value and their new one.
  std::map<std::pair<const Value*, const Value*>, const VariableUse*> updates_;

  /// By the position of the output.
  std::map<std::size_t, Growth> growths_;
};

}  // namespace

GraphPart GraphPart::whole(const Graph& graph) {
  GraphPart part{.outputs = graph.outputs(), .slice_regions = graph.slice_regions()};
  for (const Node& node : graph.nodes()) {
    part.nodes.push_back(&node);
  }
  for (const NamedValue& input : graph.inputs()) {
    part.inputs.push_back(input.value);
  }
  return part;
}

std::vector<bool> GraphPart::find_key_inputs() const {
  FlatSet<const Value*> read_by_rules;
  for (const Node* node : nodes) {
    for (std::size_t index = 0; index < node->inputs.size(); ++index) {
      if (node->op->operation->reads_elements(index)) {
        read_by_rules.insert(node->inputs[index]);
      }
    }
  }

  std::vector<bool> is_key;
  is_key.reserve(inputs.size());
  for (const Value* input : inputs) {
    is_key.push_back(read_by_rules.contains(input));
  }
  return is_key;
}

Program lower(const GraphPart& part, const Target& outer) {
  if (outer.nesting > max_nesting || outer.enclosing_nodes > max_enclosing_nodes) {
    fail<UnsupportedError>(
        "shapes that depend on data may follow each other at most {} times, with {} nodes after "
        "them in sum",
        max_nesting, max_enclosing_nodes);
  }

  Target target = outer;
  ++target.nesting;
  target.enclosing_nodes += part.nodes.size();

  for (LoweringListener* listener : target.listeners) {
    listener->begin_program(part);
  }

  Program program = std::make_unique<ProgramLowering>(part, target)->lower();
  for (LoweringListener* listener : target.listeners) {
    listener->end_program(part, program);
  }
  return program;
}

}  // namespace headrace
