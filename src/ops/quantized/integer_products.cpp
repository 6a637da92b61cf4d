#include "ops/quantized/integer_convolution.h"
#include "ops/quantized/integer_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

/// An operand as the file gives it.
struct Quantized {
  Quantized(Expansion& node, std::size_t index, std::size_t zero_point_index)
      : bytes(node, node.exact_input(index)),
        zero_point(node.optional_input(zero_point_index) == nullptr
                       ? bytes.like(0)
                       : Term(node, node.exact_input(zero_point_index))) {
    if (bytes.dtype() != DataType::int8 && bytes.dtype() != DataType::uint8) {
      fail<UnsupportedError>("only int8 and uint8 are supported, but input {} holds {}", index,
                             bytes.dtype());
    }
    if (zero_point.dtype() != bytes.dtype()) {
      fail<ModelError>("inputs {} and {} must have one type", index, zero_point_index);
    }
  }

  Term bytes;
  Term zero_point;
};

std::int64_t rank_of(const Term& weights) {
  if (!weights.facts().shape) {
    fail<UnsupportedError>("a second operand of unknown rank is not supported");
  }
  return std::ssize(*weights.facts().shape);
}

Term multiply(const Quantized& left, const Quantized& right) {
  Expansion& node = left.bytes.node();

  // As a column, a vector leaves the product an axis for the zero points of the rows.
  const bool is_vector = rank_of(right.bytes) == 1;
  const Term weights = is_vector ? insert_axes(right.bytes, {1}) : right.bytes;

  Value* product = node.apply(
      IntegerMatMul(), {left.bytes, weights, align_parameter(left.zero_point, left.bytes, -2),
                        align_parameter(right.zero_point, weights, -1)});
  return {node, is_vector ? node.apply("Squeeze", {product, node.integers({-1})}) : product};
}

/// The input, which must have one element, as a vector.
Term one_number(Expansion& node, Value* input, std::string_view what) {
  return expect_shape(repeat_to({node, input}, {1}), what, {1});
}

Term convolve(Quantized images, Quantized weights) {
  Expansion& node = images.bytes.node();
  const std::vector<AxisSize> sizes(rank_of(weights.bytes), any_size);
  const Term count = size_along(weights.bytes, 0);

  return {
      node,
      node.apply(IntegerConvolution(Convolution(node.definition(), /*is_transposed=*/false)),
                 {expect_shape(images.bytes, "the input", sizes), weights.bytes,
                  one_number(node, images.zero_point, "the input's zero point"),
                  expect_shape(repeat_to(weights.zero_point, {count}), "the zero points", {count}),
                  nullptr})};
}

void expand_integer_matmul(Expansion& node) {
  node.set_output(multiply({node, 0, 2}, {node, 1, 3}));
}

void expand_integer_convolution(Expansion& node) {
  node.set_output(convolve({node, 0, 2}, {node, 1, 3}));
}

/// The input at `first`, whose scale and zero point come next and may vary along that axis.
Term dequantized_input(Expansion& node, std::size_t first, std::int64_t axis) {
  return dequantize({node, node.exact_input(first)}, node.input(first + 1), node.input(first + 2),
                    {axis});
}

/// The two QLinear operators agree on the order of their inputs.
void set_quantized_output(Expansion& node, Value* result, std::int64_t axis) {
  node.set_output(
      quantize({node, result}, node.input(6), node.input(7), node.input(7)->facts.dtype, {axis}));
}

void expand_quantized_matmul(Expansion& node) {
  set_quantized_output(
      node, node.apply("MatMul", {dequantized_input(node, 0, -2), dequantized_input(node, 3, -1)}),
      -2);
}

void expand_quantized_convolution(Expansion& node) {
  const Term scale = one_number(node, node.input(1), "the input's scale");
  const Term images = dequantize({node, node.exact_input(0)}, scale,
                                 one_number(node, node.input(2), "the input's zero point"), {});

  Value* bias = node.optional_input(8);
  if (bias != nullptr) {
    bias = dequantize({node, bias}, scale * node.input(4), nullptr, {});
  }
  set_quantized_output(node,
                       node.apply(Convolution(node.definition(), /*is_transposed=*/false),
                                  {images, dequantized_input(node, 3, 0), bias}),
                       1);
}

}  // namespace

void register_integer_products(Registrar& registrar) {
  registrar.add_expansion("ConvInteger", 10, &expand_integer_convolution);
  registrar.add_expansion("MatMulInteger", 10, &expand_integer_matmul);
  registrar.add_expansion("QLinearConv", 10, &expand_quantized_convolution);
  registrar.add_expansion("QLinearMatMul", 10, &expand_quantized_matmul);
}

}  // namespace headrace
