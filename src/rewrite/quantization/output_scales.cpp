#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/quantization/quantization.h"

namespace headrace {
namespace {

/// A scale, a bias, a residual and two clamps. This bounds the recursion.
constexpr int most_scaled_steps = 5;

/// The input of `value`'s producer, if that only clamps it where `result` saturates anyway.
Value* find_unclamped(const Value* value, const QuantizedValue& result) {
  const auto saturates = [&](double bound, const auto& is_beyond, double limit) {
    return std::ranges::all_of(read_numbers(result.scale->facts.elements), [&](double scale) {
      const float steps = std::nearbyint(static_cast<float>(bound) / static_cast<float>(scale));
      return is_beyond(steps + *number_of(result.zero_point), limit);
    });
  };
  const auto [lowest, highest] = range_of(result.dtype());

  std::optional<ValueAndNumber> clamp = with_number(value, Function::maximum);
  if (const Node* relu = produced_by(value, Function::relu)) {
    clamp = {relu->inputs[0], 0};
  }

  bool is_needless = clamp && saturates(clamp->number, std::less_equal(), lowest);
  if (!clamp) {
    clamp = with_number(value, Function::minimum);
    is_needless = clamp && saturates(clamp->number, std::greater_equal(), highest);
  }
  return is_needless && same_shape(clamp->value, value) ? clamp->value : nullptr;
}

bool is_sums(const Value* value) {
  const Node* cast = produced_by(value, Function::cast);
  return cast != nullptr && cast->inputs[0]->facts.dtype == DataType::int32;
}

/// A larger one, such as a mask's lowest float, could become infinite, and then NaN beside a zero.
bool is_modest_constant(const Value* value) {
  return value->is_constant() &&
         std::ranges::all_of(read_numbers(value->facts.elements),
                             [](double number) { return std::abs(number) < 1e15; });
}

/// Whether dividing the value is only a matter of dividing constants. It must follow from integers,
/// which keeps it finite, and keeps the rewrite out of patterns that others look for.
bool is_free_to_divide(const Value* value, const Value* scale, int steps = most_scaled_steps) {
  if (const auto quantized = QuantizedValue::of(value)) {
    return quantized->has_plain_scale() && scale->facts.shape->empty();
  }

  const std::optional<Function> function = function_of(value->producer);
  if (!function || steps == 0 || value->users.size() > 1 || value->is_output) {
    return is_modest_constant(value);
  }

  const std::vector<Value*>& inputs = value->producer->inputs;
  const auto is_free = [&](const Value* input) {
    return is_free_to_divide(input, scale, steps - 1);
  };

  switch (*function) {
    case Function::multiply:
      return is_free(inputs[1]) && (is_sums(inputs[0]) || is_free(inputs[0]));
    case Function::add:
    case Function::subtract:
    case Function::minimum:
    case Function::maximum:
    case Function::relu:
      return std::ranges::all_of(inputs, is_free);
    default:
      return false;
  }
}

Value* divided(Replacement& folded, Value* value, Value* scale) {
  if (value->is_constant()) {
    return folded.term(value) / scale;
  }

  // Of a product, one factor. A Dequantize's is its scale.
  const Node& node = *value->producer;
  const bool is_product =
      node.as<Dequantize>() != nullptr || function_of(&node) == Function::multiply;

  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : is_product ? std::span(inputs).subspan(1, 1) : std::span(inputs)) {
    input = divided(folded, input, scale);
  }
  return folded.apply(node.op, inputs);
}

}  // namespace

void fold_output_scale(Graph& graph, Node& node, const Target& target) {
  // Scales along an open axis must stay, to be checked against it.
  const std::optional<QuantizedValue> result = QuantizedValue::result_of(node);
  if (!result || !result->has_plain_scales() || !node.findings.is_proved) {
    return;
  }

  while (Value* unclamped = node.inputs[0]->is_used_only_by(node)
                                ? find_unclamped(node.inputs[0], *result)
                                : nullptr) {
    graph.redefine(node, node.op, {unclamped, result->scale, result->zero_point});
  }

  // With 16 bits, a step is too near to float32's own rounding.
  if (result->has_bytes() && number_of(result->scale) != 1 &&
      is_free_to_divide(node.inputs[0], result->scale)) {
    Replacement folded(graph, node, target);
    const Term steps = folded.term(divided(folded, node.inputs[0], result->scale));
    graph.redefine(node, node.op, {steps, steps.like(1), result->zero_point});
  }
}

}  // namespace headrace
