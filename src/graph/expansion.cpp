#include "graph/expansion.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"

namespace headrace {

Expansion::Expansion(Scope& scope, const Definition& definition, std::vector<Value*> inputs,
                     const Origin* origin)
    : scope_(scope),
      graph_(scope.graph()),
      definition_(definition),
      inputs_(std::move(inputs)),
      outputs_(definition.output_count),
      origin_(origin),
      output_types_(definition.output_count),
      first_float_input_(inputs_.size()) {}

std::vector<Value*> Expansion::expand(Scope& scope, const Definition& definition,
                                      std::vector<Value*> inputs, const Origin* origin) {
  const Expander* expander =
      scope.registry().find(definition.domain, definition.type, definition.opset);
  if (expander == nullptr) {
    fail<UnsupportedError>("the operator {} is not supported", definition.type);
  }
  if (definition.output_count == 0) {
    fail<ModelError>("it has no output");
  }

  Expansion expansion(scope, definition, std::move(inputs), origin);
  (*expander)(expansion);

  const auto missing = std::ranges::find(expansion.outputs_, nullptr);
  if (missing != expansion.outputs_.end()) {
    fail<ModelError>("it has {} outputs, but the operator gives {}", definition.output_count,
                     missing - expansion.outputs_.begin());
  }

  expansion.round_outputs();
  return std::move(expansion.outputs_);
}

Value* Expansion::cast(Value* value, DataType dtype) {
  return apply("Cast", {value}, {{"to", static_cast<std::int64_t>(dtype)}});
}

void Expansion::round_outputs() {
  const bool read_half =
      first_float_input_ < inputs_.size() && is_half(inputs_[first_float_input_]->facts.dtype);

  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    Value* computed = outputs_[index];
    const bool is_float32 = computed->facts.dtype == DataType::float32;

    DataType dtype = output_types_[index];
    if (dtype == DataType::undefined && read_half && is_float32) {
      dtype = inputs_[first_float_input_]->facts.dtype;
    }

    if (dtype != DataType::undefined) {
      outputs_[index] = cast(computed, dtype);
      if (is_float32 && is_half(dtype) && !outputs_[index]->is_constant()) {
        outputs_[index]->widened = computed;
      }
    }
  }
}

std::vector<Value*> Expansion::add_unique(std::shared_ptr<const Operation> operation,
                                          std::vector<Value*> inputs, std::size_t output_count) {
  const Operator* op =
      graph_.add_operator({std::string(definition_.domain), std::string(definition_.type),
                           definition_.opset, std::move(operation)});
  return scope_.add_node(op, std::move(inputs), origin_, output_count);
}

void Expansion::set_outputs(const std::vector<Value*>& values) {
  std::copy_n(values.begin(), std::min(values.size(), outputs_.size()), outputs_.begin());
}

void Expansion::set_output_as(DataType dtype, Value* value, std::size_t index) {
  outputs_[index] = value;
  output_types_[index] = dtype;
}

Value* Expansion::exact_input(std::size_t index) const {
  if (index >= inputs_.size() || inputs_[index] == nullptr) {
    fail<ModelError>("input {} is required", index);
  }
  return inputs_[index];
}

Value* Expansion::input(std::size_t index) {
  Value* value = exact_input(index);
  if (value->facts.dtype == DataType::string && !allows_strings_) {
    fail<ModelError>("input {} cannot hold strings", index);
  }
  if (is_floating(value->facts.dtype)) {
    first_float_input_ = std::min(first_float_input_, index);
  }

  if (!is_half(value->facts.dtype)) {
    return value;
  }
  if (rounds_inputs_) {
    return cast(value, DataType::float32);
  }
  if (value->widened == nullptr) {
    value->widened = cast(value, DataType::float32);
  }
  return value->widened;
}

Value* Expansion::optional_input(std::size_t index) {
  return index < inputs_.size() && inputs_[index] != nullptr ? input(index) : nullptr;
}

std::vector<Value*> Expansion::inputs() {
  std::vector<Value*> values(inputs_.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = optional_input(index);
  }
  return values;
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
  return expand(scope_, definition, std::move(inputs), origin_).front();
}

}  // namespace headrace
