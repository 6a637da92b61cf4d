#include "graph/graph.h"

#include <stdexcept>
#include <utility>

#include "base/elements.h"
#include "base/errors.h"
#include "base/strings.h"
#include "graph/definition.h"

namespace headrace {
namespace {

bool can_have_contents(const Facts& facts) {
  return (facts.dtype == DataType::int64 || facts.dtype == DataType::boolean) &&
         facts.has_fixed_shape() && product(*facts.shape).value() <= max_contents_size;
}

}  // namespace

std::string Node::describe() const {
  return origins.empty() ? op->type : origins.front()->describe();
}

bool Node::is_only_reader(std::size_t input) const {
  const Value* value = inputs[input];
  const auto reads_elements = [](const Node* user) {
    return !user->op->operation->reads_only_shapes();
  };
  return !value->is_output && std::ranges::count_if(value->users, reads_elements) == 1;
}

bool Node::is_shadow() const {
  return !origins.empty() && std::ranges::all_of(origins, &Origin::is_shadow);
}

void Node::add_origins(const Node& other) {
  // Duplicates can make a list very long, but each is later than all before it and needs no search.
  const std::size_t own_count = origins.size();

  for (const Origin* origin : other.origins) {
    const std::span own(origins.data(), own_count);
    if (origin->position >= origins_end_ || !std::ranges::contains(own, origin)) {
      origins.push_back(origin);
      origins_end_ = std::max(origins_end_, origin->position + 1);
    }
  }
}

std::string Origin::describe() const {
  return fmt::format("node '{}' ({})", name, type);
}

Value& Graph::add_value() {
  // Its producer, its place among the users of others, and its symbols take about as much again.
  reservation_.add(2 * sizeof(Value) + sizeof(Node));
  return values_.emplace_back();
}

Value* Graph::add_input(std::string name, Facts facts) {
  Value& value = add_value();
  set_facts(value, std::move(facts));
  inputs_.push_back({std::move(name), &value});
  return &value;
}

Value* Graph::add_constant(const Tensor& tensor) {
  Value* large = nullptr;
  Value*& value =
      tensor.element_count() <= max_contents_size ? small_constants_[fingerprint(tensor)] : large;

  if (value == nullptr) {
    value = &add_value();
    require_utf8(tensor);
    value->facts = Facts::of(with_own_text(tensor));
  }
  return value;
}

void Graph::add_output(std::string name, Value* value) {
  value->is_output = true;
  outputs_.push_back({std::move(name), value});
}

void Graph::set_output(std::size_t index, Value* value) {
  Value* old = std::exchange(outputs_[index].value, value);
  old->is_output = std::ranges::contains(outputs_, old, &NamedValue::value);
  value->is_output = true;
}

Origin* Graph::add_origin(Origin origin) {
  reservation_.add(sizeof(Origin) + origin.name.size() + origin.type.size());
  origin.position = origins_.size();
  return &origins_.emplace_back(std::move(origin));
}

const Operator* Graph::intern(const Definition& definition,
                              std::shared_ptr<const Operation> operation) {
  const Operator*& op = by_definition_[definition.identity()];
  if (op == nullptr) {
    op = add_operator({std::string(definition.domain), std::string(definition.type),
                       definition.opset, std::move(operation)});
  }
  return op;
}

Node& Graph::insert(Node* next, const Operator* op, std::vector<Value*> inputs,
                    std::vector<const Origin*> origins, std::size_t output_count) {
  const auto position = nodes_.emplace(next == nullptr ? nodes_.end() : next->position_);
  Node& node = *position;
  node.position_ = position;
  node.op = op;
  node.origins = std::move(origins);
  for (const Origin* origin : node.origins) {
    node.origins_end_ = std::max(node.origins_end_, origin->position + 1);
  }
  node.main_origin = node.origins.empty() ? nullptr : node.origins.front();
  node.stream = node.origins.empty() ? 0 : node.origins.front()->stream.value_or(0);
  set_inputs(node, std::move(inputs));

  node.outputs.resize(output_count);
  std::vector<Facts> facts;
  try {
    facts = apply_rule(node);
  } catch (...) {
    node.outputs.clear();
    remove(node);
    throw;
  }

  for (std::size_t index = 0; index < output_count; ++index) {
    node.outputs[index] = &add_value();
    node.outputs[index]->producer = &node;
    set_facts(*node.outputs[index], std::move(facts[index]));
  }
  return node;
}

void Graph::redefine(Node& node, const Operator* op, std::vector<Value*> inputs) {
  std::vector<Value*> released = node.inputs;
  node.main_origin = nullptr;
  set_operator(node, op, std::move(inputs));

  while (!released.empty()) {
    const Value* value = released.back();
    released.pop_back();

    if (value != nullptr && value->producer != nullptr && is_dead(*value->producer)) {
      Node& absorbed = *value->producer;
      node.add_origins(absorbed);
      released.append_range(absorbed.inputs);
      remove(absorbed);
    }
  }
}

void Graph::set_operator(Node& node, const Operator* op, std::vector<Value*> inputs) {
  node.op = op;
  set_inputs(node, std::move(inputs));
  apply_rule(node);
}

void Graph::set_input(Node& node, std::size_t index, Value* value) {
  std::vector<Value*> inputs = node.inputs;
  inputs[index] = value;
  set_operator(node, node.op, std::move(inputs));
}

bool Graph::refine(Node& node) {
  std::vector<Facts> found = apply_rule(node);
  bool has_changed = false;

  const auto take = [&](auto& known, const auto& dims) {
    for (std::size_t index = 0; index < dims.size(); ++index) {
      if (!dims[index].is_unknown() && dims[index] != known[index]) {
        known[index] = dims[index];
        has_changed = true;
      }
    }
  };

  for (std::size_t index = 0; index < found.size(); ++index) {
    Facts& facts = node.outputs[index]->facts;
    if (facts.shape && found[index].shape) {
      take(*facts.shape, *found[index].shape);
    }
    if (facts.contents && found[index].contents) {
      take(*facts.contents, *found[index].contents);
    }
  }
  return has_changed;
}

void Graph::sort() {
  std::list<Node> sorted;
  FlatSet<const Node*> is_placed;

  // A node, and the next of its inputs to look at.
  std::vector<std::pair<Node*, std::size_t>> waiting;

  while (!nodes_.empty()) {
    if (waiting.empty()) {
      waiting.emplace_back(&nodes_.front(), 0);
    }

    Node& node = *waiting.back().first;
    const std::size_t next = waiting.back().second++;

    if (next == node.inputs.size()) {
      sorted.splice(sorted.end(), nodes_, node.position_);
      is_placed.insert(&node);
      waiting.pop_back();
    } else if (const Value* input = node.inputs[next]; input != nullptr &&
                                                       input->producer != nullptr &&
                                                       !is_placed.contains(input->producer)) {
      if (waiting.size() > nodes_.size()) {
        throw std::logic_error("a rewrite has made a cycle");
      }
      waiting.emplace_back(input->producer, 0);
    }
  }
  nodes_.splice(nodes_.end(), sorted);
}

std::vector<Facts> Graph::apply_rule(Node& node) const {
  std::vector<const Facts*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) {
    if (input != nullptr && !input->facts.is_array() && !node.op->operation->is_dynamic()) {
      fail<ModelError>("input {} must be a tensor", inputs.size());
    }
    inputs.push_back(input == nullptr ? nullptr : &input->facts);
  }

  std::vector<Facts> outputs(node.outputs.size());
  node.findings = {};
  Inference rule(inputs, outputs, &node.findings);
  node.op->operation->infer(rule);

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].dtype == DataType::undefined) {
      fail<ModelError>("it has {} outputs, but the operator gives {}", outputs.size(), index);
    }
    if (outputs[index].has_fixed_shape()) {
      check_sizes(to_shape(*outputs[index].shape));
    }
  }

  if (tracks_contents_ && !outputs.empty() && can_have_contents(outputs.front())) {
    outputs.front().contents = node.op->operation->infer_contents(rule);
  }
  return outputs;
}

void Graph::set_facts(Value& value, Facts facts) {
  for (std::size_t axis = 0; facts.shape && axis < facts.shape->size(); ++axis) {
    if ((*facts.shape)[axis].is_unknown()) {
      (*facts.shape)[axis] = symbols_.symbol(value, axis);
    }
  }
  value.facts = std::move(facts);
}

void Graph::set_inputs(Node& node, std::vector<Value*> inputs) {
  for (Value* input : node.inputs) {
    if (input != nullptr) {
      input->users.erase(input->users.find(&node));
    }
  }

  node.inputs = std::move(inputs);
  for (Value* input : node.inputs) {
    if (input != nullptr) {
      input->users.insert(&node);
    }
  }
}

bool Graph::has_effect() const {
  return std::ranges::any_of(nodes_,
                             [](const Node& node) { return node.op->operation->has_effect(); });
}

bool Graph::is_dead(const Node& node) {
  return !node.op->operation->has_effect() && std::ranges::none_of(node.outputs, &Value::is_used);
}

void Graph::remove(Node& node) {
  set_inputs(node, {});
  for (Value* output : node.outputs) {
    output->producer = nullptr;
    output->is_removed = true;
  }
  nodes_.erase(node.position_);
}

}  // namespace headrace
