#include <numeric>

#include "ops/control/iteration.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

using Role = Iteration::Role;

void expand_loop(Expansion& node) {
  std::vector<Iteration::Input> inputs = {{Role::counter, node.optional_input(0)},
                                          {Role::condition, node.optional_input(1)}};
  for (std::size_t index = 2; index < node.input_count(); ++index) {
    inputs.push_back({Role::carried, node.exact_input(index)});
  }

  node.set_outputs(Iteration::add(node, node.definition().subgraph("body"), std::move(inputs),
                                  Iteration::Collection::stack));
}

/// Moves an axis to the front, or the first axis to its place.
Value* move_axis(Expansion& node, Value* value, std::int64_t axis, bool to_front) {
  if (axis == 0) {
    return value;
  }
  if (!value->facts.shape) {
    fail<UnsupportedError>("scanning along axis {} of a tensor of unknown rank is not supported",
                           axis);
  }

  Integers order(value->facts.shape->size());
  std::ranges::iota(order, 0);
  const auto end = order.begin() + static_cast<std::int64_t>(resolve_axis(axis, order.size())) + 1;
  std::rotate(order.begin(), to_front ? end - 1 : order.begin() + 1, end);
  return node.apply("Transpose", {value}, {{"perm", order}});
}

/// An attribute that has an entry per scanned input or output, and is all zeros when absent.
Integers entries(const Definition& definition, std::string_view name, std::size_t count) {
  Integers list = definition.integers(name).value_or(Integers(count));
  if (list.size() < count) {
    fail<ModelError>("the attribute '{}' is too short", name);
  }
  return list;
}

void expand_scan(Expansion& node) {
  const Definition& definition = node.definition();
  const auto scanned = definition.required<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(node.exact_inputs())) {
    fail<ModelError>("num_scan_inputs is {}, but it has {} inputs", scanned, node.input_count());
  }
  const std::size_t carried = node.input_count() - scanned;
  const Integers input_axes = entries(definition, "scan_input_axes", scanned);
  const Integers input_directions = entries(definition, "scan_input_directions", scanned);

  std::vector<Iteration::Input> inputs;
  inputs.reserve(node.input_count());
  for (std::size_t index = 0; index < carried; ++index) {
    inputs.push_back({Role::carried, node.exact_input(index)});
  }
  for (std::size_t index = 0; carried + index < node.input_count(); ++index) {
    Value* value =
        move_axis(node, node.exact_input(carried + index), input_axes[index], /*to_front=*/true);
    const bool is_backward = input_directions[index] != 0;
    inputs.push_back({Role::item, is_backward ? reverse_axis({node, value}, 0) : value});
  }

  std::vector<Value*> outputs = Iteration::add(node, definition.subgraph("body"), std::move(inputs),
                                               Iteration::Collection::stack);

  const std::size_t collected = outputs.size() - carried;
  const Integers output_axes = entries(definition, "scan_output_axes", collected);
  const Integers output_directions = entries(definition, "scan_output_directions", collected);

  for (std::size_t index = 0; index < collected; ++index) {
    Value*& value = outputs[carried + index];
    value = output_directions[index] != 0 ? reverse_axis({node, value}, 0) : value;
    value = move_axis(node, value, output_axes[index], /*to_front=*/false);
  }
  node.set_outputs(outputs);
}

void expand_sequence_map(Expansion& node) {
  if (!node.exact_input(0)->facts.is_sequence) {
    fail<ModelError>("input 0 must be a sequence");
  }

  std::vector<Iteration::Input> inputs;
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    Value* value = node.exact_input(index);
    inputs.push_back({value->facts.is_sequence ? Role::item : Role::whole, value});
  }

  node.set_outputs(Iteration::add(node, node.definition().subgraph("body"), std::move(inputs),
                                  Iteration::Collection::sequence));
}

}  // namespace

void register_loop(Registrar& registrar) {
  registrar.add_expansion("Loop", 1, &expand_loop);
  registrar.add_expansion("Scan", 9, &expand_scan);
  registrar.add_expansion("SequenceMap", 17, &expand_sequence_map);
}

}  // namespace headrace
