#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/shape/axes.h"
#include "ops/tensor/bit_packing.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/quantization/quantization.h"

namespace headrace {
namespace {

/// A cast to 16 bits, a Dequantize, the cast of its zero points, and their unpacking.
constexpr int most_decoding_steps = 4;

/// Exporters put three or four views in a row. This bounds the recursion.
constexpr int most_moving_steps = 8;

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
  inputs[0] = same_shape(value, node.inputs[0]) ? value : repeat_to(moved.term(value), sizes);
  return moved.apply(node.op, inputs);
}

/// The bytes that give `value` with the scale and the zero point of `like`. Null if there are none.
Value* bytes_like(Graph& graph, const Value* value, const QuantizedValue& like) {
  if (const auto quantized = QuantizedValue::of(value)) {
    return quantized->has_parameters_of(like) ? quantized->integers : nullptr;
  }

  // Such as what Pad adds.
  const auto scale = static_cast<float>(*number_of(like.scale));
  const auto number = static_cast<float>(number_of(value).value_or(NAN));
  const float steps = std::nearbyint(number / scale);
  const double byte = steps + *number_of(like.zero_point);
  const auto [lowest, highest] = range_of(like.dtype());

  return steps * scale == number && byte >= lowest && byte <= highest
             ? graph.add_constant(
                   tensor_of_numbers(like.dtype(), value->facts.elements.shape(), {byte}))
             : nullptr;
}

/// Whether the value is only there for `user`, and its producer moves about all of its inputs.
bool is_worth_moving_in_bytes(const Value* value, const Node& user) {
  const Node* mover = value->producer;
  return mover != nullptr && !mover->findings.moved_inputs.empty() && mover->outputs.size() == 1 &&
         !is_standard(*mover, "Slice") && !is_standard(*mover, "Gather") &&
         value->is_used_only_by(user);
}

/// What `quantize` makes of `value`, an input of `user`.
Value* quantize_early(Replacement& early, const Node& quantize, Value* value, const Node& user,
                      int steps) {
  const QuantizedValue result = *QuantizedValue::result_of(quantize);
  if (const auto source = QuantizedValue::of(value); source && source->has_parameters_of(result)) {
    return source->integers;
  }
  if (steps == 0 || !result.has_bytes() || !is_worth_moving_in_bytes(value, user)) {
    return &user == &quantize ? nullptr
                              : static_cast<Value*>(early.apply(
                                    quantize.op, {value, result.scale, result.zero_point}));
  }

  const Node& mover = *value->producer;
  std::vector<Value*> inputs = mover.inputs;
  for (const std::size_t index : mover.findings.moved_inputs) {
    inputs[index] = quantize_early(early, quantize, inputs[index], mover, steps - 1);
  }
  return early.apply(mover.op, inputs);
}

}  // namespace

bool decode_after_moving(Graph& graph, Node& node, const Target& target) {
  if (node.findings.moved_inputs.empty() ||
      !(is_standard(node, "Gather") || is_standard(node, "Transpose")) ||
      !node.inputs[0]->facts.has_fixed_shape() || !node.output()->facts.shape ||
      decoder_after(graph, node, node.inputs[0], most_decoding_steps) == nullptr) {
    return false;
  }

  Replacement moved(graph, node, target);
  moved.finish(apply_to(graph, moved, node, node.inputs[0], most_decoding_steps));
  return true;
}

void dequantize_after_moving(Graph& graph, Node& node, const Target& target) {
  const auto first =
      node.findings.moved_inputs.empty() ? std::nullopt : QuantizedValue::of(node.inputs[0]);
  if (!first || !first->has_bytes() || !first->has_plain_scale() ||
      (node.outputs.size() > 1 && std::ranges::any_of(node.outputs, &Value::is_output))) {
    return;
  }

  std::vector<Value*> inputs = node.inputs;
  for (const std::size_t index : node.findings.moved_inputs) {
    inputs[index] = bytes_like(graph, inputs[index], *first);
    if (inputs[index] == nullptr) {
      return;
    }
  }

  Replacement moved(graph, node, target);
  std::vector<Value*> results = moved.add_node(node.op, inputs, nullptr, node.outputs.size());

  for (std::size_t index = 0; index < results.size(); ++index) {
    // A size that is not known has a new symbol, which fusions would take for another size.
    if (!results[index]->is_constant()) {
      results[index]->facts.shape = node.outputs[index]->facts.shape;
    }
    results[index] = moved.apply(Dequantize(), {results[index], first->scale, first->zero_point});
  }

  if (results.size() == 1) {
    moved.finish(results.front());
  } else {
    moved.redirect(results);
  }
}

void average_bytes(Graph& graph, Node& node, const Target& target) {
  if (node.op->type != "Pool" || !node.findings.moved_inputs.empty()) {
    return;
  }

  const std::optional data = QuantizedValue::of(node.inputs[0]);
  if (data && data->has_bytes() && data->has_plain_scale()) {
    Replacement pool(graph, node, target);
    pool.finish(pool.apply(node.op, {data->integers, data->zero_point}) * pool.term(data->scale));
  }
}

void quantize_before_moving(Graph& graph, Node& node, const Target& target) {
  if (const auto result = QuantizedValue::result_of(node); result && result->has_plain_scale()) {
    Replacement early(graph, node, target);
    if (Value* bytes = quantize_early(early, node, node.inputs[0], node, most_moving_steps)) {
      early.finish(bytes);
    }
  }
}

void dequantize_before_views(Graph& graph, Node& node, const Target& target) {
  const auto value =
      node.as<Dequantize>() == nullptr ? std::nullopt : QuantizedValue::of(node.output());
  const auto is_function = [](const Node* user) {
    return user->as<Pointwise>() != nullptr || user->as<Quantize>() != nullptr;
  };
  if (!value || !value->is_per_tensor() || std::ranges::any_of(node.output()->users, is_function)) {
    return;
  }

  std::vector<const Node*> views = {&node};
  while (is_worth_moving_in_bytes(views.back()->inputs[0], *views.back()) &&
         views.back()->inputs[0]->producer->findings.is_view) {
    views.push_back(views.back()->inputs[0]->producer);
  }
  if (views.size() == 1) {
    return;
  }

  Replacement early(graph, node, target);
  Value* floats = early.apply(node.op, {views.back()->inputs[0], value->scale, value->zero_point});
  for (; views.size() > 1; views.pop_back()) {
    std::vector<Value*> inputs = views.back()->inputs;
    inputs[0] = floats;
    floats = early.apply(views.back()->op, inputs);
  }
  early.finish(floats);
}

}  // namespace headrace
