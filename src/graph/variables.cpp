#include "graph/variables.h"

#include <algorithm>
#include <utility>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/hash.h"
#include "graph/definition.h"
#include "graph/source_order.h"

namespace headrace {
namespace {

constexpr std::string_view own_domain = "headrace";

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
  explicit VariableFinder(GraphSource& graph) : graph_(graph) {}

  void add_pairs(const std::vector<StatePair>& pairs) {
    FlatSet<std::string_view> outputs;
    for (const ValueInfo& output : graph_.outputs) {
      outputs.insert(output.name);
    }

    FlatSet<std::string_view> read;
    for (const StatePair& pair : pairs) {
      found_[pair.name].use = {.default_start = pair.default_start,
                               .is_assigned_once = pair.is_assigned_once};
      if (pair.is_read) {
        read.insert(pair.name);
      }
    }
    take_inputs(read);

    for (const StatePair& pair : pairs) {
      const std::optional<ValueInfo>& input = found_[pair.name].input;
      if (pair.is_read && !input) {
        fail<InputError>("state names '{}', but the model needs no such input", pair.name);
      }
      if (input &&
          (input->is_sequence || input->is_optional || input->key_type != DataType::undefined)) {
        fail<UnsupportedError>("input '{}' is not a plain tensor, so it cannot be a variable",
                               pair.name);
      }
      if (pair.output && !outputs.contains(*pair.output)) {
        fail<InputError>("state takes '{}' from '{}', but the model has no such output", pair.name,
                         *pair.output);
      }
      if (pair.output) {
        assign(pair.name, *pair.output);
      }
    }
  }

  /// The values that the pairs so far are assigned from are returned only on request.
  void set_aside_state_outputs(const std::vector<std::string>& asked_for) {
    FlatSet<std::string_view> assigned;
    for (const auto& [name, found] : found_) {
      if (found.assigned) {
        assigned.insert(*found.assigned);
      }
    }

    const FlatSet<std::string_view> wanted(asked_for.begin(), asked_for.end());

    for (const ValueInfo& output : graph_.outputs) {
      if (assigned.contains(output.name) && !wanted.contains(output.name)) {
        on_request_.push_back(output.name);
      } else if (asked_for.empty()) {
        returned_.push_back(output.name);
      }
    }
    returned_.append_range(asked_for);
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
    outputs.append_range(on_request_);

    VariableLayout layout{.required_inputs = graph_.inputs.size(),
                          .returned_outputs = returned_.size(),
                          .accepted_outputs = outputs.size()};

    for (const auto& [name, found] : found_) {
      VariableUse& use = layout.variables.emplace_back(found.use);
      use.name = prefix + name;

      if (found.input) {
        use.input = graph_.inputs.size();
        graph_.inputs.push_back(*found.input);
      }
      if (found.assigned) {
        use.output = outputs.size();
        outputs.push_back(*found.assigned);
      }
    }

    layout.input_count = graph_.inputs.size();
    layout.output_count = outputs.size();

    if (selects_outputs || !found_.empty()) {
      select_outputs(graph_, outputs, /*keeps_effects=*/!selects_outputs);
    }
    return layout;
  }

 private:
  struct Found {
    std::optional<ValueInfo> input;
    std::optional<std::string> assigned;
    VariableUse use;
  };

  static bool is_assign(const NodeSource& node) {
    return node.domain == own_domain && node.type == "Assign";
  }

  /// Moves the inputs of those names, and their initializers, from the graph to their variables.
  void take_inputs(const FlatSet<std::string_view>& names) {
    for (std::vector<ValueInfo>* inputs : {&graph_.defaults, &graph_.inputs}) {
      for (const ValueInfo& input : *inputs) {
        if (names.contains(input.name)) {
          found_[input.name].input = input;
        }
      }
      std::erase_if(*inputs, [&](const ValueInfo& input) { return names.contains(input.name); });
    }

    for (const auto& [name, tensor] : graph_.constants) {
      if (names.contains(name)) {
        found_[name].use.initializer = tensor;
      }
    }
    std::erase_if(graph_.constants,
                  [&](const auto& constant) { return names.contains(constant.first); });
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

    const Definition definition{node.domain, node.type, 1, node.attributes};
    const ValueInfo wanted = parse_variable(definition);
    const auto name = definition.required<std::string>("name");
    definition.require_all_read();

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

    const Definition definition{node.domain, node.type, 1, node.attributes};
    assign(definition.required<std::string>("name"), node.inputs.front());
    definition.require_all_read();
  }

  GraphSource& graph_;
  std::map<std::string, Found> found_;
  std::vector<std::string> returned_;
  std::vector<std::string> on_request_;
};

}  // namespace

VariableLayout lay_out_variables(GraphSource& graph, const std::vector<StatePair>& pairs,
                                 const std::string& prefix,
                                 const std::vector<std::string>& outputs) {
  VariableFinder finder(graph);
  finder.add_pairs(pairs);
  finder.set_aside_state_outputs(outputs);
  finder.replace_operators(graph);
  return finder.finish(prefix, !outputs.empty());
}

}  // namespace headrace
