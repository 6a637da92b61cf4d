#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

Value* combine_inputs(Expansion& node, Function function) {
  Value* result = node.input(0);
  for (std::size_t index = 1; index < node.input_count(); ++index) {
    result = apply(node, function, {result, node.input(index)});
  }
  return result;
}

Expander expand_variadic(Function function) {
  return [function](Expansion& node) { node.set_output(combine_inputs(node, function)); };
}

void expand_mean(Expansion& node) {
  node.set_output(Term(node, combine_inputs(node, Function::add)) / node.input_count());
}

bool is_exact_in_float32(const Value& value) {
  return value.is_constant() &&
         std::ranges::all_of(read_numbers(value.facts.elements), [](double number) {
           return static_cast<float>(number) == number && std::abs(number) < 0x1p53;
         });
}

/// The exponent may have a type of its own, and the result has the base's.
DataType type_for_power(const Value& base, const Value& exponent) {
  const DataType dtype = base.facts.dtype;
  if (dtype == exponent.facts.dtype || (is_floating(dtype) && is_exact_in_float32(exponent))) {
    return dtype;
  }
  return is_integer(dtype) && is_integer(exponent.facts.dtype) ? DataType::int64
                                                               : DataType::float64;
}

void expand_power(Expansion& node) {
  const Term base(node, node.input(0));
  const Term exponent(node, node.input(1));
  const DataType common = type_for_power(*node.input(0), *node.input(1));
  node.set_output(base.to(common).then(Function::power, exponent.to(common)).to(base.dtype()));
}

void expand_modulo(Expansion& node) {
  const Function function = node.definition().flag("fmod") ? Function::remainder : Function::modulo;
  node.set_output(apply(node, function, node.inputs()));
}

void clip(Expansion& node, Value* lowest, Value* highest) {
  Value* result = node.input(0);
  if (lowest != nullptr) {
    result = apply(node, Function::maximum, {result, lowest});
  }
  if (highest != nullptr) {
    result = apply(node, Function::minimum, {result, highest});
  }
  node.set_output(result);
}

void expand_clip_by_attributes(Expansion& node) {
  const auto bound = [&](std::string_view name, float fallback) {
    return node.scalar(node.input(0), node.definition().number(name, fallback));
  };
  constexpr float highest = std::numeric_limits<float>::max();
  clip(node, bound("min", -highest), bound("max", highest));
}

void expand_clip(Expansion& node) {
  clip(node, node.optional_input(1), node.optional_input(2));
}

}  // namespace

void register_arithmetic(Registrar& registrar) {
  registrar.add_expansion("Add", 7, expand_to(Function::add));
  registrar.add_expansion("Sub", 7, expand_to(Function::subtract));
  registrar.add_expansion("Mul", 7, expand_to(Function::multiply));
  registrar.add_expansion("Div", 7, expand_to(Function::divide));
  registrar.discontinuous().add_expansion("Mod", 10, &expand_modulo);
  registrar.add_expansion("Pow", 7, &expand_power);
  registrar.add_expansion("Sum", 6, expand_variadic(Function::add));
  registrar.add_expansion("Min", 6, expand_variadic(Function::minimum));
  registrar.add_expansion("Max", 6, expand_variadic(Function::maximum));
  registrar.add_expansion("Mean", 6, &expand_mean);
  registrar.add_expansion("Clip", 6, &expand_clip_by_attributes);
  registrar.add_expansion("Clip", 11, &expand_clip);
}

}  // namespace headrace
