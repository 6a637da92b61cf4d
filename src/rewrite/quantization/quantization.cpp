#include "rewrite/quantization/quantization.h"

#include "base/data_types.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// So that it joins chains and epilogues. Blocks need their converter.
void turn_into_function(Graph& graph, Node& node) {
  if (const auto* quantization = node.as<Quantization>();
      quantization != nullptr && quantization->blocks().size == 0) {
    graph.redefine(node, graph.intern(Pointwise(quantization->program(node))), node.inputs);
  }
}

}  // namespace

std::optional<QuantizedValue> QuantizedValue::of(const Value* value) {
  const Node* node = value->producer;
  const auto* dequantize = node == nullptr ? nullptr : node->as<Dequantize>();
  if (dequantize == nullptr || !value->facts.shape) {
    return std::nullopt;
  }
  return QuantizedValue{node->inputs[0], node->inputs[1], node->inputs[2], dequantize->blocks()};
}

bool QuantizedValue::varies_only_along(std::size_t from_last) const {
  const auto is_along = [&](const Value* parameter) {
    Dims others = *parameter->facts.shape;
    if (from_last < others.size()) {
      others[others.size() - 1 - from_last] = 1;
    }
    return product(others) == 1;
  };
  return blocks.size == 0 && is_along(scale) && is_along(zero_point);
}

std::optional<float> QuantizedValue::plain_scale() const {
  const double number =
      is_per_tensor() && zero_point->is_constant() ? number_of(scale).value_or(0) : 0;
  return number > 1e-15 && number < 1e15 ? std::optional(static_cast<float>(number)) : std::nullopt;
}

std::optional<QuantizedValue> plain_result_of(const Node& node) {
  if (node.as<Quantize>() == nullptr || !is_integer(node.output()->facts.dtype) ||
      !node.output()->facts.shape) {
    return std::nullopt;
  }

  const QuantizedValue result{node.output(), node.inputs[1], node.inputs[2], {}};
  return result.plain_scale() ? std::optional(result) : std::nullopt;
}

void rewrite_quantization(Graph& graph, const Target& target) {
  // In one walk, since each step may bring a Dequantize to the next node.
  walk_forward(graph, [&](Graph& /*graph*/, Node& node) {
    if (node.as<Quantize>() != nullptr) {
      quantize_before_moving(graph, node, target);
    } else if (!decode_after_moving(graph, node, target)) {
      dequantize_after_moving(graph, node, target);
    }
  });
  remove_dead_nodes(graph);

  walk_forward(graph, choose_quantized_product, target);
  if (target.device.is_host()) {
    use_tables(graph, target);
  }
  walk_forward(graph, fold_output_scale, target);
  walk_forward(graph, turn_into_function);
}

}  // namespace headrace
