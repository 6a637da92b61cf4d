#include "ops/microsoft.h"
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

Term convolve(Quantized images, Quantized weights) {
  Expansion& node = images.bytes.node();
  const std::vector<AxisSize> sizes(rank_of(weights.bytes), any_size);
  const Term count = size_along(weights.bytes, 0);

  return {node,
          node.apply(
              IntegerConvolution(Convolution(node.definition(), /*is_transposed=*/false)),
              {expect_shape(images.bytes, "the input", sizes), weights.bytes,
               one_number(images.zero_point, "the input's zero point"),
               expect_shape(repeat_to(weights.zero_point, {count}), "the zero points", {count})})};
}

void expand_integer_matmul(Expansion& node) {
  node.set_output(multiply({node, 0, 2}, {node, 1, 3}));
}

void expand_integer_convolution(Expansion& node) {
  node.set_output(convolve({node, 0, 2}, {node, 1, 3}));
}

/// `x` is a matrix of bytes with its scale and its zero point, which may be null. The weights are
/// input 1, and the scales broadcast to the result.
Term multiply_to_floats(Expansion& node, const std::vector<Value*>& x, Value* scale,
                        Value* zero_point, Value* bias) {
  const Term sums(node, node.apply("MatMulInteger", {x[0], node.input(1), x[2], zero_point}));
  return (sums.to(DataType::float32) * (Term(node, x[1]) * scale)).plus_optional(bias);
}

void expand_matmul_to_floats(Expansion& node) {
  node.set_output(multiply_to_floats(node, {node.input(0), node.input(2), node.optional_input(4)},
                                     node.input(3), node.optional_input(5),
                                     node.optional_input(6)));
}

void expand_dynamic_matmul(Expansion& node) {
  const Attributes none;
  const Definition quantize{.type = "DynamicQuantizeLinear",
                            .opset = newest_opset,
                            .attributes = none,
                            .output_count = 3};
  node.set_output(multiply_to_floats(node, node.apply(quantize, {node.input(0)}), node.input(2),
                                     node.optional_input(3), node.optional_input(4)));
}

}  // namespace

void register_integer_products(Registrar& registrar) {
  registrar.add_expansion("ConvInteger", 10, &expand_integer_convolution);
  registrar.add_expansion("MatMulInteger", 10, &expand_integer_matmul);

  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.discontinuous().add_expansion("DynamicQuantizeMatMul", 1, &expand_dynamic_matmul);
  microsoft.add_expansion("MatMulIntegerToFloat", 1, &expand_matmul_to_floats);
}

}  // namespace headrace
