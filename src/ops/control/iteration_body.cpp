#include "base/errors.h"
#include "base/hash.h"
#include "graph/shapes.h"
#include "ops/control/iteration.h"

// Builds an iteration's body, and finds what is known of its inputs and outputs.

namespace headrace {
namespace {

using Role = Iteration::Role;

Facts first_facts(const Iteration::Input& input, const ValueInfo& declared) {
  if (input.role == Role::counter || input.role == Role::condition) {
    const DataType dtype = input.role == Role::counter ? DataType::int64 : DataType::boolean;
    if (input.value != nullptr && input.value->facts.dtype != dtype) {
      fail<ModelError>("its trip count must hold int64, and its condition bool");
    }
    const bool is_vector = declared.shape && !declared.shape->empty();
    return {.dtype = dtype, .shape = is_vector ? Dims{Dim(1)} : Dims()};
  }

  Facts facts = input.value->facts.detached();
  if (input.role == Role::item) {
    facts.is_sequence = false;
    if (facts.shape && !facts.shape->empty()) {
      facts.shape = axes_of(*facts.shape, 1, facts.shape->size());
    }
  }
  return facts;
}

/// Drops from `assumed` what does not hold for `given` too. Returns whether there was any. One size
/// that changes drops them all, which bounds how often a body is built.
bool widen(Facts& assumed, const Facts& given) {
  if (!assumed.has_type_of(given)) {
    fail<ModelError>("a carried value changes its type from {} to {}", assumed.dtype, given.dtype);
  }
  if (!assumed.shape) {
    return false;
  }
  if (!given.shape || given.shape->size() != assumed.shape->size()) {
    assumed.shape.reset();
    return true;
  }

  const auto holds = [](const Dim& size, const Dim& next) {
    return !size.is_number() || size == next;
  };
  if (std::ranges::equal(*assumed.shape, *given.shape, holds)) {
    return false;
  }
  std::ranges::fill(*assumed.shape, Dim::unknown());
  return true;
}

/// After no trip there is no item to measure, so sizes that are not fixed are zero.
Tensor empty_stack(const Facts& item) {
  Shape shape = {0};
  for (const Dim& size : item.shape.value_or(Dims())) {
    shape.push_back(size.is_number() ? size.value() : 0);
  }
  return Tensor::empty(item.dtype, shape);
}

Facts stack_facts(const Facts& item) {
  Facts facts = item.detached();
  if (item.shape) {
    facts.shape = Dims{Dim::unknown()};
    std::ranges::copy(*item.detached().shape, std::back_inserter(*facts.shape));
  }
  return facts;
}

}  // namespace

std::vector<Value*> Iteration::add(Expansion& node, const GraphSource& body,
                                   std::vector<Input> inputs, Collection collection) {
  Setup setup{.collection = collection};
  std::vector<Facts> assumed;
  std::vector<std::size_t> carried;

  for (const Input& input : inputs) {
    setup.first_carried_output += input.role == Role::condition ? 1 : 0;
    if (input.role == Role::carried) {
      carried.push_back(assumed.size());
    }

    // Building the body reports one that has too few inputs.
    const bool is_declared = assumed.size() < body.inputs.size();
    assumed.push_back(first_facts(input, is_declared ? body.inputs[assumed.size()] : ValueInfo()));

    if (input.role == Role::counter || input.role == Role::condition) {
      (input.role == Role::counter ? setup.counter_shape : setup.condition_shape) =
          to_shape(*assumed.back().shape);
    }
  }

  setup.carried_count = carried.size();
  const std::size_t first_collected = setup.first_carried_output + carried.size();
  if (body.outputs.size() < first_collected) {
    fail<ModelError>("its body must have {} outputs or more, but has {}", first_collected,
                     body.outputs.size());
  }

  // The body is built for the first trip's shapes, and again for looser ones until they last.
  Subgraph subgraph;
  for (bool has_changed = true; has_changed;) {
    subgraph = node.scope().file().build_subgraph(body, assumed);
    has_changed = false;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      const Value* next = subgraph.graph->outputs()[setup.first_carried_output + index].value;
      has_changed = widen(assumed[carried[index]], next->facts) || has_changed;
    }
  }

  std::vector<Facts> outputs;
  outputs.reserve(body.outputs.size());
  for (const std::size_t index : carried) {
    outputs.push_back(assumed[index]);
  }

  for (const NamedValue& output : std::span(subgraph.graph->outputs()).subspan(first_collected)) {
    const Facts& item = output.value->facts;
    if (!item.is_array()) {
      fail<ModelError>("its body's output '{}' must be a tensor", output.name);
    }

    const bool stacks = collection == Collection::stack;
    outputs.push_back(stacks ? stack_facts(item) : Facts{.dtype = item.dtype, .is_sequence = true});
    setup.empty_results.push_back(stacks ? empty_stack(item) : Tensor::sequence(item.dtype, {}));
  }

  FlatSet<const Value*> carried_results;
  for (std::size_t index = setup.first_carried_output; index < first_collected; ++index) {
    carried_results.insert(subgraph.graph->outputs()[index].value);
  }
  for (Value* captured : subgraph.captured) {
    const bool is_kept = carried_results.contains(subgraph.graph->inputs()[inputs.size()].value);
    inputs.push_back({is_kept ? Role::kept : Role::whole, captured});
  }

  std::vector<Value*> values;
  for (const Input& input : inputs) {
    setup.roles.push_back(input.role);
    values.push_back(input.value);
  }

  const std::size_t output_count = outputs.size();
  return node.add_unique(
      std::make_shared<Iteration>(std::move(subgraph.graph), std::move(setup), std::move(outputs)),
      std::move(values), output_count);
}

}  // namespace headrace
