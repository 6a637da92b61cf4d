#include <cmath>

#include "base/data_types.h"
#include "ops/pointwise/strings.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

Expander expand_mirrored(Function function) {
  return [function](Expansion& node) {
    node.set_output(apply(node, function, {node.input(1), node.input(0)}));
  };
}

void expand_equal(Expansion& node) {
  const bool has_strings = node.exact_input(0)->facts.dtype == DataType::string;
  node.set_output(has_strings ? equal_strings(node, node.exact_input(0), node.exact_input(1))
                              : apply(node, Function::equal, node.inputs()));
}

void expand_where(Expansion& node) {
  const bool has_strings = node.exact_input(1)->facts.dtype == DataType::string;
  node.set_output(
      has_strings ? select_strings(node, node.input(0), node.exact_input(1), node.exact_input(2))
                  : apply(node, Function::select, node.inputs()));
}

Term float_input(Expansion& node) {
  const Term input(node, node.input(0));
  return is_narrow_float(input.dtype()) ? input.to(DataType::float32) : input;
}

void expand_is_nan(Expansion& node) {
  node.set_output(float_input(node).then(Function::is_nan));
}

void expand_is_infinite(Expansion& node) {
  const Term input = float_input(node);
  if (!is_floating(input.dtype())) {
    fail<ModelError>("input 0 must hold floats, but holds {}", input.dtype());
  }

  const bool finds_negative = node.definition().flag("detect_negative", /*fallback=*/true);
  const bool finds_positive = node.definition().flag("detect_positive", /*fallback=*/true);

  // Nothing equals NaN.
  const double sought = finds_positive ? INFINITY : finds_negative ? -INFINITY : NAN;
  const Term tested = finds_negative && finds_positive ? input.then(Function::absolute) : input;
  node.set_output(tested.then(Function::equal, sought));
}

void expand_bit_shift(Expansion& node) {
  const Definition& definition = node.definition();
  definition.required<std::string>("direction");
  const bool is_left = definition.choice("direction", {"LEFT", "RIGHT"}) == 0;
  node.set_output(
      apply(node, is_left ? Function::shift_left : Function::shift_right, node.inputs()));
}

}  // namespace

void register_logic(Registrar& registrar) {
  registrar.discontinuous().add_expansion("Equal", 7, &expand_equal);
  registrar.discontinuous().add_expansion("Less", 7, expand_to(Function::less));
  registrar.discontinuous().add_expansion("LessOrEqual", 12, expand_to(Function::less_or_equal));
  registrar.discontinuous().add_expansion("Greater", 7, expand_mirrored(Function::less));
  registrar.discontinuous().add_expansion("GreaterOrEqual", 12,
                                          expand_mirrored(Function::less_or_equal));
  registrar.discontinuous().add_expansion("IsNaN", 9, &expand_is_nan);
  registrar.discontinuous().add_expansion("IsInf", 10, &expand_is_infinite);
  registrar.add_expansion("Not", 1, expand_to(Function::logical_not));
  registrar.add_expansion("And", 7, expand_to(Function::logical_and));
  registrar.add_expansion("Or", 7, expand_to(Function::logical_or));
  registrar.add_expansion("Xor", 7, expand_to(Function::logical_xor));
  registrar.add_expansion("BitwiseNot", 18, expand_to(Function::bitwise_not));
  registrar.add_expansion("BitwiseAnd", 18, expand_to(Function::bitwise_and));
  registrar.add_expansion("BitwiseOr", 18, expand_to(Function::bitwise_or));
  registrar.add_expansion("BitwiseXor", 18, expand_to(Function::bitwise_xor));
  registrar.add_expansion("BitShift", 11, &expand_bit_shift);
  registrar.add_expansion("Where", 9, &expand_where);
}

}  // namespace headrace
