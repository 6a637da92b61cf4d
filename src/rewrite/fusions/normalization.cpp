#include "ops/neural/normalize.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

// Finds `y / sqrt(mean(y * y) + epsilon)`, where y is x or `x - mean(x)`. The gain and the shift
// that follow become an epilogue, like any other pointwise function.

namespace headrace {
namespace {

std::optional<ReducedAxes> as_trailing_mean(const Value* value) {
  const std::optional<ReducedAxes> mean = reduced_by(value, Reduction::mean);
  const std::optional<Dims>& shape = value->facts.shape;
  return mean && product(axes_of(*shape, mean->end_axis, shape->size())) == 1 ? mean : std::nullopt;
}

const Value* square_root_operand(const Value* value) {
  const Node* root = produced_by(value, Function::square_root);
  return root == nullptr ? nullptr : root->inputs[0];
}

/// The v of `1 / sqrt(v)`, or null.
const Value* inverse_root_operand(const Value* value) {
  if (const Node* reciprocal = produced_by(value, Function::reciprocal)) {
    return square_root_operand(reciprocal->inputs[0]);
  }
  if (const Node* divide = produced_by(value, Function::divide)) {
    return number_of(divide->inputs[0]) == 1 ? square_root_operand(divide->inputs[1]) : nullptr;
  }
  const Node* power = produced_by(value, Function::power);
  return power != nullptr && number_of(power->inputs[1]) == -0.5 ? power->inputs[0] : nullptr;
}

/// Fuses `node`, which is `y / sqrt(padded_variance)`, if the rest of the pattern is there.
bool fuse(Graph& graph, Node& node, Value* y, const Value* padded_variance) {
  if (padded_variance == nullptr || !same_shape(y, node.output())) {
    return false;
  }

  const std::optional<ValueAndNumber> sum = with_number(padded_variance, Function::add);
  const std::optional<ReducedAxes> variance = as_trailing_mean(sum ? sum->value : padded_variance);
  const Node* square = variance ? produced_by(variance->input, Function::multiply) : nullptr;
  if (square == nullptr || square->inputs != std::vector{y, y}) {
    return false;
  }

  const Node* difference = produced_by(y, Function::subtract);
  const auto mean = difference == nullptr ? std::nullopt : as_trailing_mean(difference->inputs[1]);
  const bool is_centered =
      mean && mean->input == difference->inputs[0] && mean->first_axis == variance->first_axis;

  const Normalize normalize({.first_axis = static_cast<std::int64_t>(variance->first_axis),
                             .epsilon = sum ? static_cast<float>(sum->number) : 0,
                             .centered = is_centered});
  graph.redefine(node, graph.intern(normalize), {is_centered ? mean->input : y});
  return true;
}

}  // namespace

void fuse_normalization(Graph& graph, Node& node) {
  const std::optional<Function> function = function_of(&node);
  if (!function || node.output()->facts.dtype != DataType::float32) {
    return;
  }

  if (function == Function::divide) {
    fuse(graph, node, node.inputs[0], square_root_operand(node.inputs[1]));
  } else if (function == Function::multiply &&
             !fuse(graph, node, node.inputs[0], inverse_root_operand(node.inputs[1]))) {
    fuse(graph, node, node.inputs[1], inverse_root_operand(node.inputs[0]));
  }
}

}  // namespace headrace
