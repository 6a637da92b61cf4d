#include "graph/variables.h"

#include <algorithm>
#include <utility>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/hash.h"
#include "graph/definition.h"
#include "graph/source_order.h"

namespace headrace {
namespace {

constexpr std::string_view own_domain = "headrace";

// The names that Hugging Face's exporters give.
const std::string past_prefix = "past_key_values.";
const std::string present_prefix = "present.";
constexpr std::string_view cache_switch_name = "use_cache_branch";
constexpr std::string_view encoder_mark = ".encoder.";

using Default = VariableUse::Default;

/// Takes entries out of a list by name, each in constant time.
template <class Entry>
class Withdrawals {
 public:
  Withdrawals(std::vector<Entry>& entries, std::string Entry::*name)
      : entries_(entries), name_(name) {}

  /// Nothing if there is none, or it is taken already.
  std::optional<Entry> take(std::string_view name) {
    // Most models have no variables, and need no index.
    for (; is_taken_.size() < entries_.size(); is_taken_.push_back(false)) {
      positions_.try_emplace(entries_[is_taken_.size()].*name_, is_taken_.size());
    }

    const auto found = positions_.find(name);
    if (found == positions_.end() || is_taken_[found->second]) {
      return std::nullopt;
    }
    is_taken_[found->second] = true;
    return entries_[found->second];
  }

  /// Until this is called, the list stays as it was. No `take` may follow.
  void remove_taken() {
    if (!is_taken_.empty()) {
      std::erase_if(entries_,
                    [&](const Entry& entry) { return is_taken_[&entry - entries_.data()]; });
    }
  }

 private:
  std::vector<Entry>& entries_;
  std::string Entry::*name_;
  FlatMap<std::string_view, std::size_t> positions_;
  std::vector<bool> is_taken_;
};

/// These nodes are gone before the import, which checks the attributes of all others.
void require_known_attributes(const NodeSource& node,
                              std::initializer_list<std::string_view> known) {
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(known, name) == 0) {
      fail<ModelError>("it has no attribute '{}'", name);
    }
  }
}

ValueInfo parse_variable(const Definition& definition) {
  ValueInfo input{.name = "variable:" + definition.required<std::string>("name"),
                  .dtype = data_type_from_onnx(definition.required<std::int64_t>("dtype"))};

  if (const auto sizes = definition.integers("shape")) {
    input.shape.emplace(sizes->size());
    for (std::size_t axis = 0; axis < sizes->size(); ++axis) {
      if ((*sizes)[axis] >= 0) {
        (*input.shape)[axis] = (*sizes)[axis];
      }
    }
  }
  return input;
}

class VariableFinder {
 public:
  explicit VariableFinder(GraphSource& graph)
      : graph_(graph),
        inputs_(graph.inputs, &ValueInfo::name),
        defaults_(graph.defaults, &ValueInfo::name),
        constants_(graph.constants, &Constant::first) {}

  void add_pairs(const State& state) {
    FlatSet<std::string_view> outputs;
    for (const ValueInfo& output : graph_.outputs) {
      outputs.insert(output.name);
    }

    for (const auto& [input, output] : state.pairs()) {
      read_input(input, Default::zeros);
      if (!outputs.contains(output)) {
        fail<InputError>("state takes '{}' from '{}', but the model has no such output", input,
                         output);
      }
      assign(input, output);
    }

    inputs_.remove_taken();
    defaults_.remove_taken();
    constants_.remove_taken();
  }

  /// A graph for the prompt may have only the outputs, and one for the steps may lack some of them.
  void add_cache() {
    for (const ValueInfo& output : graph_.outputs) {
      if (output.name.starts_with(present_prefix)) {
        assign(past_prefix + output.name.substr(present_prefix.size()), output.name);
      }
    }

    for (const ValueInfo& input : graph_.inputs) {
      if (input.name.starts_with(past_prefix)) {
        read_input(input.name, found_.contains(input.name) ? Default::empty_past : Default::none);
      }
    }

    if (found_.empty()) {
      fail<InputError>("state='auto' finds no input '{}*' and no output '{}*' in the model",
                       past_prefix, present_prefix);
    }
    layout_.cache_switch = inputs_.take(cache_switch_name);
  }

  /// The values that the pairs so far are assigned from are returned only on request.
  void set_aside_state_outputs(const std::vector<std::string>& asked_for) {
    FlatSet<std::string_view> assigned;
    for (const auto& [name, found] : found_) {
      if (found.assigned) {
        assigned.insert(*found.assigned);
      }
    }

    FlatSet<std::string_view> wanted;
    for (const std::string& name : asked_for) {
      wanted.insert(name);
    }

    for (const ValueInfo& output : graph_.outputs) {
      if (assigned.contains(output.name) && !wanted.contains(output.name)) {
        on_request_.push_back(output.name);
      } else if (asked_for.empty()) {
        returned_.push_back(output.name);
      }
    }
    returned_.insert(returned_.end(), asked_for.begin(), asked_for.end());
  }

  void replace_operators(GraphSource& graph) {
    for (NodeSource& node : graph.nodes) {
      std::ranges::for_each(node.subgraphs, [&](GraphSource& inner) { replace_operators(inner); });

      try {
        if (node.domain == own_domain && node.type == "Variable") {
          replace_variable(node);
        } else if (is_assign(node)) {
          add_assign(node, &graph == &graph_);
        }
      } catch (Error& error) {
        add_context(error, fmt::format("node '{}' ({})", node.name, node.type));
        throw;
      }
    }
    std::erase_if(graph.nodes, is_assign);
  }

  VariableLayout finish(const std::string& prefix, bool selects_outputs) {
    std::vector<std::string> outputs = returned_;
    outputs.insert(outputs.end(), on_request_.begin(), on_request_.end());

    layout_.required_inputs = graph_.inputs.size();
    layout_.returned_outputs = returned_.size();
    layout_.accepted_outputs = outputs.size();

    for (const auto& [name, found] : found_) {
      VariableUse& use = layout_.variables.emplace_back(
          VariableUse{prefix + name, found.start, found.initializer});
      use.is_assigned_once =
          layout_.cache_switch && found.input && name.find(encoder_mark) != std::string::npos;

      if (found.input) {
        use.input = graph_.inputs.size();
        graph_.inputs.push_back(*found.input);
      }
      if (found.assigned) {
        use.output = outputs.size();
        outputs.push_back(*found.assigned);
      }
    }

    if (selects_outputs || !found_.empty()) {
      select_outputs(graph_, outputs, /*keeps_effects=*/!selects_outputs);
    }
    return layout_;
  }

 private:
  using Constant = std::pair<std::string, Tensor>;

  struct Found {
    std::optional<ValueInfo> input;
    std::optional<std::string> assigned;
    Default start = Default::none;
    Tensor initializer;
  };

  static bool is_assign(const NodeSource& node) {
    return node.domain == own_domain && node.type == "Assign";
  }

  void read_input(const std::string& name, Default start) {
    std::optional<ValueInfo> input = inputs_.take(name);

    if (const auto constant = input ? std::nullopt : constants_.take(name)) {
      input = defaults_.take(name);
      found_[name].initializer = constant->second;
    }
    if (!input) {
      fail<InputError>("state names '{}', but the model needs no such input", name);
    }
    if (input->is_sequence || input->is_optional) {
      fail<UnsupportedError>("input '{}' is not a plain tensor, so it cannot be a variable", name);
    }

    found_[name].input = std::move(input);
    found_[name].start = start;
  }

  void assign(const std::string& name, const std::string& value) {
    if (std::exchange(found_[name].assigned, value)) {
      fail<ModelError>("variable '{}' is assigned twice", name);
    }
  }

  void replace_variable(NodeSource& node) {
    if (!node.inputs.empty() || node.outputs.size() != 1) {
      fail<ModelError>("it must have no input and one output");
    }
    require_known_attributes(node, {"name", "dtype", "shape"});

    const Definition definition{node.domain, node.type, 1, node.attributes};
    const ValueInfo wanted = parse_variable(definition);
    const auto name = definition.required<std::string>("name");

    std::optional<ValueInfo>& input = found_[name].input;
    input = input.value_or(wanted);
    if (!input->shape) {
      input->shape = wanted.shape;
    }
    if (input->dtype != wanted.dtype || (wanted.shape && input->shape != wanted.shape)) {
      fail<ModelError>("variable '{}' is declared elsewhere with another type or shape", name);
    }
    node = {
        .name = node.name, .type = "Identity", .inputs = {input->name}, .outputs = node.outputs};
  }

  void add_assign(const NodeSource& node, bool is_outermost) {
    if (!is_outermost) {
      fail<UnsupportedError>(
          "Assign is not supported in a branch or a loop; pass the value out, and assign it there");
    }
    if (node.inputs.size() != 1 || !node.outputs.empty()) {
      fail<ModelError>("it must have one input and no output");
    }
    require_known_attributes(node, {"name"});

    const Definition definition{node.domain, node.type, 1, node.attributes};
    assign(definition.required<std::string>("name"), node.inputs.front());
  }

  GraphSource& graph_;
  Withdrawals<ValueInfo> inputs_;
  Withdrawals<ValueInfo> defaults_;
  Withdrawals<Constant> constants_;
  std::map<std::string, Found> found_;
  std::vector<std::string> returned_;
  std::vector<std::string> on_request_;
  VariableLayout layout_;
};

}  // namespace

VariableLayout lay_out_variables(GraphSource& graph, const State& state, const std::string& prefix,
                                 const std::vector<std::string>& outputs) {
  VariableFinder finder(graph);
  if (state.is_auto()) {
    finder.add_cache();
  }
  finder.add_pairs(state);

  finder.set_aside_state_outputs(outputs);
  finder.replace_operators(graph);
  return finder.finish(prefix, !outputs.empty());
}

void set_cache_switch(GraphSource& graph, const VariableLayout& layout, bool has_past) {
  const ValueInfo& input = layout.cache_switch.value();
  const Shape shape = input.shape && input.shape->empty() ? Shape() : Shape{1};
  graph.constants.emplace_back(
      input.name, make_tensor(DataType::boolean, shape, {has_past ? std::int64_t{1} : 0}));

  // With a past, the file gives dummies for these. Whoever asks for one gets the cache itself.
  for (const VariableUse& use : layout.variables) {
    if (has_past && use.is_assigned_once && use.output) {
      const std::string dummy = graph.outputs[*use.output].name;
      for (ValueInfo& output : graph.outputs) {
        output.name = output.name == dummy ? graph.inputs[*use.input].name : output.name;
      }
    }
  }
}

}  // namespace headrace
