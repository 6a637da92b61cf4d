#include "rewrite/quantization/quantization.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// Files repeat a zero point for each channel, though it is mostly the same.
void merge_equal_zero_points(Graph& graph, Node& node) {
  const Value* zero_point =
      node.as<Quantization>() == nullptr ? nullptr : node.inputs[Quantization::zero_point];
  if (zero_point == nullptr || !zero_point->is_constant() || !node.findings.is_proved ||
      zero_point->facts.elements.element_count() < 2) {
    return;
  }

  const std::vector<double> numbers = read_numbers(zero_point->facts.elements);
  if (std::ranges::count(numbers, numbers.front()) == std::ssize(numbers)) {
    graph.redefine(node, node.op,
                   {node.inputs[0], node.inputs[1],
                    graph.add_constant(make_scalar(DataType::float32, numbers.front()))});
  }
}

/// So that it joins chains and epilogues. Blocks need their converter, and scales along an open
/// axis their rule, since a function would broadcast the data to them.
void turn_into_function(Graph& graph, Node& node) {
  if (const auto* quantization = node.as<Quantization>();
      quantization != nullptr && quantization->blocks().size == 0 && node.findings.is_proved) {
    graph.redefine(node, graph.intern(Pointwise(quantization->program(node))), node.inputs);
  }
}

}  // namespace

std::optional<QuantizedValue> QuantizedValue::of(const Value* value) {
  const Node* node = value->producer;
  const auto* dequantize = producer_as<Dequantize>(value);
  if (dequantize == nullptr || !value->facts.shape) {
    return std::nullopt;
  }
  return QuantizedValue{node->inputs[0], node->inputs[1], node->inputs[2], dequantize->blocks()};
}

std::optional<QuantizedValue> QuantizedValue::result_of(const Node& node) {
  const auto* quantize = node.as<Quantize>();
  if (quantize == nullptr || !is_integer(node.output()->facts.dtype) ||
      !node.output()->facts.shape) {
    return std::nullopt;
  }
  return QuantizedValue{node.output(), node.inputs[1], node.inputs[2], quantize->blocks()};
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

bool QuantizedValue::has_plain_scales() const {
  return blocks.size == 0 && number_of(zero_point) && scale->is_constant() &&
         std::ranges::all_of(read_numbers(scale->facts.elements),
                             [](double number) { return number > 1e-15 && number < 1e15; });
}

void rewrite_quantization(Graph& graph, const Target& target) {
  walk_forward(graph, merge_equal_zero_points);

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
    walk_forward(graph, average_bytes, target);
  }
  walk_forward(graph, dequantize_before_views, target);
  walk_forward(graph, fold_output_scale, target);
  walk_forward(graph, turn_into_function);
}

}  // namespace headrace
