#include "ops/shape/axes.h"
#include "ops/tensor/bit_packing.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/quantization/quantization.h"

namespace headrace {
namespace {

/// A cast to 16 bits, a Dequantize, the cast of its zero points, and their unpacking.
constexpr int most_decoding_steps = 4;

/// Where an axis of the node's first input ends up, or -1 if the node mixes it.
std::int64_t output_axis(const Node& node, std::int64_t axis) {
  const std::size_t resolved = resolve_axis(axis, node.inputs[0]->facts.shape->size());
  const auto link = std::ranges::find_if(node.findings.axis_links, [&](const AxisLink& link) {
    return link.input == 0 && link.input_axis == resolved;
  });
  return link == node.findings.axis_links.end() ? -1 : static_cast<std::int64_t>(link->output_axis);
}

/// If `value` is decoded from something smaller, the operator that does the same after `node`.
const Operator* decoder_after(Graph& graph, const Node& node, const Value* value, int steps) {
  const Node* decoder = value->producer;
  if (decoder == nullptr || steps == 0) {
    return nullptr;
  }

  if (const auto* dequantize = decoder->as<Dequantize>()) {
    const auto [axis, size] = dequantize->blocks();
    const Blocks moved{size == 0 ? 0 : output_axis(node, axis), size};
    return moved.axis < 0 ? nullptr : graph.intern(Dequantize(moved));
  }

  const bool follows =
      decoder->as<UnpackBits>() != nullptr
          ? output_axis(node, -1) + 1 == std::ssize(*node.output()->facts.shape) &&
                output_axis(node, -1) >= 0
          : function_of(decoder) == Function::cast &&
                decoder_after(graph, node, decoder->inputs[0], steps - 1) != nullptr;
  return follows ? decoder->op : nullptr;
}

/// What `node` makes of its first input, or of a value from which that is decoded.
Value* apply_to(Graph& graph, Replacement& moved, const Node& node, Value* value, int steps) {
  if (const Operator* decoder = decoder_after(graph, node, value, steps)) {
    std::vector<Value*> inputs = value->producer->inputs;
    for (Value*& input : inputs) {
      input = input->facts.shape->empty() ? input : apply_to(graph, moved, node, input, steps - 1);
    }
    return moved.apply(decoder, inputs);
  }

  // A scale needs all the data's axes, and the whole of one that is gathered.
  std::vector<AxisSize> sizes;
  for (const std::int64_t size : to_shape(*node.inputs[0]->facts.shape)) {
    sizes.emplace_back(output_axis(node, std::ssize(sizes)) < 0 ? size : 1);
  }

  std::vector<Value*> inputs = node.inputs;
  inputs[0] = repeat_to(moved.term(value), sizes);
  return moved.apply(node.op, inputs);
}

}  // namespace

void decode_after_moving(Graph& graph, Node& node, const Target& target) {
  if ((is_standard(node, "Gather") || is_standard(node, "Transpose")) &&
      node.inputs[0]->facts.has_fixed_shape() && node.output()->facts.shape &&
      decoder_after(graph, node, node.inputs[0], most_decoding_steps) != nullptr) {
    Replacement moved(graph, node, target);
    moved.finish(apply_to(graph, moved, node, node.inputs[0], most_decoding_steps));
  }
}

}  // namespace headrace
