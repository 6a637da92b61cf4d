#include <numeric>

#include "ops/microsoft.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// The operators of the QOperator format, each of which is a float operator between Dequantize and
// Quantize. They expand into just that, so the quantization rewrite sees the graph that the QDQ
// format would have given it.

namespace headrace {
namespace {

/// The outputs of another operator, which reads the node's attributes as its own.
std::vector<Value*> apply_as(Expansion& node, std::string_view type, std::vector<Value*> inputs,
                             std::string_view domain = {}, int opset = newest_opset) {
  Definition definition = node.definition();
  definition.domain = domain;
  definition.type = type;
  definition.opset = opset;

  std::vector<Value*> outputs = node.apply(definition, std::move(inputs));
  node.definition().read_names = definition.read_names;
  return outputs;
}

/// An input that must have one element.
Term number_input(Expansion& node, std::size_t index) {
  return one_number({node, node.input(index)}, fmt::format("input {}", index));
}

/// Null if it is left out.
Value* optional_number(Expansion& node, std::size_t index) {
  return node.optional_input(index) == nullptr ? nullptr
                                               : static_cast<Value*>(number_input(node, index));
}

/// An input with one scale and one zero point, at those positions.
Term dequantized(Expansion& node, std::size_t index, std::size_t scale, std::size_t zero_point) {
  return dequantize({node, node.input(index)}, number_input(node, scale),
                    optional_number(node, zero_point), {});
}

/// The same where they come right after it.
Term dequantized(Expansion& node, std::size_t index) {
  return dequantized(node, index, index + 1, index + 2);
}

/// The same where they may vary along an axis.
Term dequantized_along(Expansion& node, std::size_t index, std::int64_t axis) {
  return dequantize({node, node.input(index)}, node.input(index + 1), node.input(index + 2),
                    {axis});
}

/// With the scale at that position, and the zero point after it. Without one, the type is that of
/// the first input.
void set_quantized_output(Expansion& node, Value* result, std::size_t scale) {
  Value* zero_point = optional_number(node, scale + 1);
  const DataType dtype = (zero_point == nullptr ? node.input(0) : zero_point)->facts.dtype;
  node.set_output(quantize({node, result}, number_input(node, scale), zero_point, dtype, {}));
}

/// Applies an operator whose first input and result have their channels first to one that may have
/// them last.
Value* apply_to_pictures(Expansion& node, std::string_view type, std::vector<Value*> inputs,
                         bool has_channels_last) {
  if (!has_channels_last) {
    return apply_as(node, type, inputs).front();
  }

  const std::optional<Dims>& shape = inputs[0]->facts.shape;
  if (!shape || shape->size() < 2) {
    fail<UnsupportedError>("with channels last, the input must be known to have two axes or more");
  }

  Integers first(shape->size());
  std::ranges::iota(first, 0);
  Integers last = first;
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());

  inputs[0] = permute_axes({node, inputs[0]}, first);
  return permute_axes({node, apply_as(node, type, inputs).front()}, last);
}

/// For inputs that each have their scale and zero point after them, with the output's at the end.
Expander expand_elementwise(std::string_view type, std::size_t arity) {
  return [type, arity](Expansion& node) {
    std::vector<Value*> inputs;
    while (inputs.size() < arity) {
      inputs.push_back(dequantized(node, 3 * inputs.size()));
    }
    set_quantized_output(node, apply_as(node, type, inputs).front(), 3 * arity);
  };
}

Expander expand_quantized_pool(std::string_view type) {
  return [type](Expansion& node) {
    const bool has_channels_last = node.definition().flag("channels_last");
    set_quantized_output(
        node, apply_to_pictures(node, type, {dequantized(node, 0)}, has_channels_last), 3);
  };
}

void expand_nhwc_max_pool(Expansion& node) {
  node.set_output(apply_to_pictures(node, "MaxPool", {node.input(0)}, /*has_channels_last=*/true));
}

void expand_quantized_softmax(Expansion& node) {
  const Attributes axis = {{"axis", node.definition().integer("axis", -1)}};
  const auto opset = static_cast<int>(node.definition().required<std::int64_t>("opset"));
  const Definition softmax{.type = "Softmax", .opset = opset, .attributes = axis};
  set_quantized_output(node, node.apply(softmax, {dequantized(node, 0)}).front(), 3);
}

void expand_quantized_where(Expansion& node) {
  set_quantized_output(
      node, node.apply("Where", {node.input(0), dequantized(node, 1), dequantized(node, 4)}), 7);
}

void expand_quantized_concat(Expansion& node) {
  std::vector<Value*> pieces;
  for (std::size_t index = 2; index < node.input_count(); index += 3) {
    pieces.push_back(dequantized(node, index));
  }
  set_quantized_output(node, apply_as(node, "Concat", pieces).front(), 0);
}

/// Its left operand and its result may have a scale for each row.
void expand_quantized_matmul(Expansion& node) {
  const Term product(
      node, node.apply("MatMul", {dequantized_along(node, 0, -2), dequantized_along(node, 3, -1)}));
  node.set_output(
      quantize(product, node.input(6), node.input(7), node.input(7)->facts.dtype, {-2}));
}

/// The bias of a product is in the units of its sums.
Value* scaled_bias(Expansion& node, std::size_t index, const Term& weight_scales) {
  Value* bias = node.optional_input(index);
  if (bias == nullptr) {
    return nullptr;
  }
  return Term(node, bias).to(DataType::float32) * (weight_scales * number_input(node, 1));
}

void expand_quantized_convolution(Expansion& node) {
  const bool has_channels_last =
      !node.definition().domain.empty() && node.definition().flag("channels_last");
  const std::vector<Value*> inputs = {dequantized(node, 0), dequantized_along(node, 3, 0),
                                      scaled_bias(node, 8, {node, node.input(4)})};
  set_quantized_output(node, apply_to_pictures(node, "Conv", inputs, has_channels_last), 6);
}

/// `alpha` scales the bias too. Without a scale, the result stays float32.
void expand_quantized_gemm(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t is_transposed = definition.integer("transB", 0);
  const Term scales = Term(node, node.input(4)).scaled(definition.number("alpha", 1));

  const Term left = dequantized(node, 0);
  const Term right =
      dequantize({node, node.input(3)}, scales, node.input(5), {is_transposed != 0 ? 0 : 1});
  Value* result =
      node.apply("Gemm", {left, right, scaled_bias(node, 6, scales)},
                 {{"transA", definition.integer("transA", 0)}, {"transB", is_transposed}});

  if (node.optional_input(7) == nullptr) {
    node.set_output(result);
  } else {
    set_quantized_output(node, result, 7);
  }
}

void expand_quantized_embedding(Expansion& node) {
  // Five tables follow two kinds of indices. After the mask come their scales, then their zero
  // points.
  std::vector<Value*> inputs = {node.input(0), node.optional_input(1)};
  for (std::size_t table = 2; table < 7; ++table) {
    inputs.push_back(node.optional_input(table) == nullptr
                         ? nullptr
                         : static_cast<Value*>(dequantized(node, table, table + 6, table + 11)));
  }
  inputs.push_back(node.optional_input(7));
  node.set_outputs(apply_as(node, "EmbedLayerNormalization", inputs, microsoft_domain, 1));
}

/// ONNX Runtime also rounds the input and the state to bytes, with one scale for the whole batch.
/// Here they stay float32, so a sample does not depend on its company.
void expand_dynamic_lstm(Expansion& node) {
  std::vector<Value*> inputs = node.inputs();
  inputs.resize(8);

  // Each is [directions, inputs, gates], with a scale for each direction, or for each gate of one.
  for (const std::size_t index : {1, 2}) {
    const Term weights(node, node.input(index));
    const auto parameter = [&](std::size_t position) {
      return reshaped({node, node.input(position)}, {0, 1, -1});
    };
    inputs[index] = permute_axes(
        dequantize(weights, parameter(6 + 2 * index), parameter(7 + 2 * index), {}), {0, 2, 1});
  }
  node.set_outputs(apply_as(node, "LSTM", inputs));
}

}  // namespace

void register_qoperators(Registrar& registrar) {
  registrar.add_expansion("QLinearConv", 10, &expand_quantized_convolution);
  registrar.add_expansion("QLinearMatMul", 10, &expand_quantized_matmul);

  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("DynamicQuantizeLSTM", 1, &expand_dynamic_lstm);
  microsoft.add_expansion("NhwcMaxPool", 1, &expand_nhwc_max_pool);
  microsoft.add_expansion("QEmbedLayerNormalization", 1, &expand_quantized_embedding);
  microsoft.add_expansion("QGemm", 1, &expand_quantized_gemm);
  microsoft.add_expansion("QLinearAdd", 1, expand_elementwise("Add", 2));
  microsoft.add_expansion("QLinearAveragePool", 1, expand_quantized_pool("AveragePool"));
  microsoft.add_expansion("QLinearConcat", 1, &expand_quantized_concat);
  microsoft.add_expansion("QLinearConv", 1, &expand_quantized_convolution);
  microsoft.add_expansion("QLinearGlobalAveragePool", 1,
                          expand_quantized_pool("GlobalAveragePool"));
  microsoft.add_expansion("QLinearLeakyRelu", 1, expand_elementwise("LeakyRelu", 1));
  microsoft.add_expansion("QLinearMul", 1, expand_elementwise("Mul", 2));
  microsoft.add_expansion("QLinearSigmoid", 1, expand_elementwise("Sigmoid", 1));
  microsoft.add_expansion("QLinearSoftmax", 1, &expand_quantized_softmax);
  microsoft.add_expansion("QLinearWhere", 1, &expand_quantized_where);
}

}  // namespace headrace
