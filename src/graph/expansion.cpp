#include "graph/expansion.h"

#include "base/elements.h"
#include "base/errors.h"

namespace headrace {

Expansion::Expansion(Graph& graph, const OperatorRegistry& registry, const Definition& definition,
                     std::vector<Value*> inputs, const Origin* origin)
    : graph_(graph),
      registry_(registry),
      definition_(definition),
      inputs_(std::move(inputs)),
      outputs_(definition.output_count),
      origin_(origin) {}

std::vector<Value*> Expansion::expand(Graph& graph, const OperatorRegistry& registry,
                                      const Definition& definition, std::vector<Value*> inputs,
                                      const Origin* origin) {
  const Expander* expander = registry.find(definition.domain, definition.type, definition.opset);
  if (expander == nullptr) {
    fail<UnsupportedError>("the operator {} is not supported", definition.type);
  }
  if (definition.output_count == 0) {
    fail<ModelError>("it has no output");
  }

  Expansion expansion(graph, registry, definition, std::move(inputs), origin);
  (*expander)(expansion);

  const auto missing = std::ranges::find(expansion.outputs_, nullptr);
  if (missing != expansion.outputs_.end()) {
    fail<ModelError>("it has {} outputs, but the operator gives {}", definition.output_count,
                     missing - expansion.outputs_.begin());
  }
  return std::move(expansion.outputs_);
}

Value* Expansion::input(std::size_t index) const {
  Value* value = optional_input(index);
  if (value == nullptr) {
    fail<ModelError>("input {} is required", index);
  }
  return value;
}

Value* Expansion::input_or_attribute(std::size_t index, std::string_view name) {
  const auto attribute = definition_.integers(name);
  return attribute ? integers(*attribute) : optional_input(index);
}

Value* Expansion::scalar(const Value* like, double number) {
  return constant(make_scalar(like->facts.dtype, number));
}

Value* Expansion::integers(const std::vector<std::int64_t>& numbers) {
  return constant(Tensor::from(numbers, {std::ssize(numbers)}));
}

Value* Expansion::apply(std::string_view type, std::vector<Value*> inputs,
                        const Attributes& attributes) {
  const Definition definition{.type = type, .opset = newest_opset, .attributes = attributes};
  return expand(graph_, registry_, definition, std::move(inputs), origin_).front();
}

}  // namespace headrace
