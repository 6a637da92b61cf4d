#include "rewrite/quantization/quantization.h"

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

void rewrite_quantization(Graph& graph, const Target& target) {
  walk_forward(graph, decode_after_moving, target);
  walk_forward(graph, choose_quantized_product, target);
  walk_forward(graph, turn_into_function);
}

}  // namespace headrace
