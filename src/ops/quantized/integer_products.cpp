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

/// Narrow groups have short sums, and float32 holds any 256 products of two differences of bytes
/// exactly.
bool is_exact_in_floats(const Term& weights, std::int64_t groups) {
  if (!weights.facts().has_fixed_shape()) {
    return false;
  }

  const Shape shape = to_shape(*weights.facts().shape);
  return IntegerConvolution::is_too_narrow(shape, groups) &&
         element_count({shape.begin() + 1, shape.end()}) <= 256;
}

/// Its zero points are a vector along the first axis.
Term centered(const Quantized& operand) {
  return operand.bytes.to(DataType::float32) -
         align_parameter(operand.zero_point.to(DataType::float32), operand.bytes, 0);
}

/// `bias` may be null.
Term convolve(Quantized images, Quantized weights, Value* bias = nullptr) {
  Expansion& node = images.bytes.node();
  const std::vector<AxisSize> sizes(rank_of(weights.bytes), any_size);
  images.bytes = expect_shape(images.bytes, "the input", sizes);
  images.zero_point =
      expect_shape(repeat_to(images.zero_point, {1}), "the input's zero point", {1});

  const Term count = size_along(weights.bytes, 0);
  weights.zero_point =
      expect_shape(repeat_to(weights.zero_point, {count}), "the zero points", {count});

  const Convolution floats(node.definition(), /*is_transposed=*/false);
  if (is_exact_in_floats(weights.bytes, floats.groups())) {
    const Term sums = Term(node, node.apply(floats, {centered(images), centered(weights), nullptr}))
                          .to(DataType::int32);
    return bias == nullptr ? sums : sums + align_parameter({node, bias}, sums, 1);
  }

  return {node,
          node.apply(IntegerConvolution(floats),
                     {images.bytes, weights.bytes, images.zero_point, weights.zero_point, bias})};
}

/// For the two QLinear operators, which agree on the order of their inputs. The axes are those of
/// the sums along which each operand's scale may vary.
Term requantize(const Term& sums, std::int64_t left_axis, std::int64_t right_axis) {
  Expansion& node = sums.node();
  const auto parameter = [&](std::size_t index, std::int64_t axis) {
    return align_parameter(Term(node, node.input(index)).to(DataType::float32), sums, axis);
  };

  const Term scale = parameter(1, left_axis) * parameter(4, right_axis) / parameter(6, left_axis);
  const DataType dtype = Quantized(node, 7, 7).bytes.dtype();
  return to_quantized(sums.to(DataType::float32) * scale, scale.like(1), parameter(7, left_axis),
                      dtype);
}

void expand_integer_matmul(Expansion& node) {
  node.set_output(multiply({node, 0, 2}, {node, 1, 3}));
}

void expand_quantized_matmul(Expansion& node) {
  node.set_output(requantize(multiply({node, 0, 2}, {node, 3, 5}), -2, -1));
}

void expand_integer_convolution(Expansion& node) {
  node.set_output(convolve({node, 0, 2}, {node, 1, 3}));
}

void expand_quantized_convolution(Expansion& node) {
  node.set_output(requantize(convolve({node, 0, 2}, {node, 3, 5}, node.optional_input(8)), 1, 1));
}

}  // namespace

void register_integer_products(Registrar& registrar) {
  registrar.add_expansion("ConvInteger", 10, &expand_integer_convolution);
  registrar.add_expansion("MatMulInteger", 10, &expand_integer_matmul);
  registrar.add_expansion("QLinearConv", 10, &expand_quantized_convolution);
  registrar.add_expansion("QLinearMatMul", 10, &expand_quantized_matmul);
}

}  // namespace headrace
