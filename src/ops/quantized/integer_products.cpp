#include <numeric>

#include "base/elements.h"
#include "ops/math/matmul.h"
#include "ops/quantized/patches.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "primitives/integer_matmul.h"

namespace headrace {
namespace {

/// Inputs: int16 and int8.
class IntegerMatMul final : public Operation {
 public:
  static constexpr std::string_view type_name = "IntegerMatMul";

  static std::string describe() { return {}; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int32);
    infer_matrix_product(rule);
  }

  static void convert(Conversion& node, Emitter& emit) {
    const auto [left, right, product] = as_matrices(node, emit);
    const TensorHandle packed = emit.launch(pack_integers_primitive, {}, {right}, right.shape);
    node.set_output(emit.launch(integer_matmul_primitive, {}, {emit.dense(left), packed},
                                node.output_shape(), product));
  }
};

/// An operand as the file gives it.
struct Quantized {
  Quantized(Expansion& node, std::size_t index, std::size_t zero_point_index)
      : bytes(node, node.exact_input(index)), zero_point(node.optional_input(zero_point_index)) {
    if (bytes.dtype() != DataType::int8 && bytes.dtype() != DataType::uint8) {
      fail<UnsupportedError>("only int8 and uint8 are supported, but input {} holds {}", index,
                             bytes.dtype());
    }
    if (zero_point == nullptr) {
      zero_point = bytes.like(0);
    } else if (zero_point->facts.dtype != bytes.dtype()) {
      fail<ModelError>("inputs {} and {} must have one type", index, zero_point_index);
    }
  }

  /// Less its zero point, of which there may be one for each index along the axis.
  Term centered(std::int64_t axis) const {
    constexpr DataType dtype = DataType::int16;
    return bytes.to(dtype) - align_parameter(Term(bytes.node(), zero_point).to(dtype), bytes, axis);
  }

  Term bytes;
  Value* zero_point;
};

std::int64_t rank_of(const Term& weights) {
  if (!weights.facts().shape) {
    fail<UnsupportedError>("a second operand of unknown rank is not supported");
  }
  return std::ssize(*weights.facts().shape);
}

bool is_constant_number(const Value& value, double number) {
  return value.is_constant() &&
         std::ranges::all_of(read_numbers(value.facts.elements),
                             [&](double element) { return element == number; });
}

/// The weights stay bytes, so their zero point is taken off afterwards: it counts once for each
/// element of the row. `place` gives it a shape that broadcasts to the product's.
template <class Place>
Term multiply_rows(const Term& rows, const Term& bytes, Value* zero_point, const Place& place) {
  Expansion& node = rows.node();
  const int shift = bytes.dtype() == DataType::uint8 ? 128 : 0;
  const Term weights = shift == 0 ? bytes : (bytes.to(DataType::int16) - shift).to(DataType::int8);

  const Term product(node, node.apply(IntegerMatMul(), {rows, weights}));
  if (is_constant_number(*zero_point, shift)) {
    return product;
  }

  const std::int64_t keeps_axis = rank_of(weights) > 1 ? 1 : 0;
  const Term row_sums(node, node.apply("ReduceSum", {rows.to(DataType::int32), node.integers({-1})},
                                       {{"keepdims", keeps_axis}}));
  return product - row_sums * place(Term(node, zero_point).to(DataType::int32) - shift, product);
}

Term multiply(const Quantized& left, const Quantized& right) {
  return multiply_rows(left.centered(-2), right.bytes, right.zero_point,
                       [](const Term& zero_point, const Term& product) {
                         return align_parameter(zero_point, product, -1);
                       });
}

/// A product of matrices for each group, with a row for each window.
Term convolve(const Quantized& input, const Quantized& weights) {
  Expansion& node = input.bytes.node();
  const std::int64_t rank = rank_of(weights.bytes);
  const Term images =
      expect_shape(input.centered(1), "the input", std::vector<AxisSize>(rank, any_size));
  const Term patches = patches_of(images, weights.bytes);
  const Term groups = size_along(patches, 1);

  Integers window_axes(rank - 2);
  std::iota(window_axes.begin(), window_axes.end(), 1);

  Term filters = permute_axes(split_axis({node, node.apply("Flatten", {weights.bytes})}, 0, groups),
                              {0, 2, 1});
  for (std::int64_t axis = 1; axis < rank - 2; ++axis) {
    filters = insert_axes(filters, {1});
  }

  const Term sums = multiply_rows(
      patches, filters, weights.zero_point, [&](const Term& zero_point, const Term& /*product*/) {
        const Term count = size_along(weights.bytes, 0);
        const Term each = expect_shape(repeat_to(zero_point, {count}), "the zero points", {count});
        return insert_axes(split_axis(each, 0, groups), window_axes);
      });

  Integers order = {0, 1, rank};
  for (const std::int64_t axis : window_axes) {
    order.push_back(axis + 1);
  }
  return merge_axes(permute_axes(sums, order), 1);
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
  return to_quantized(sums.to(DataType::float32) * scale, parameter(7, left_axis), dtype);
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
  Term sums = convolve({node, 0, 2}, {node, 3, 5});
  if (Value* bias = node.optional_input(8)) {
    sums = sums + align_parameter({node, bias}, sums, 1);
  }
  node.set_output(requantize(sums, 1, 1));
}

}  // namespace

void register_integer_products(Registrar& registrar) {
  registrar.add_internal<IntegerMatMul>();
  registrar.add_expansion("ConvInteger", 10, &expand_integer_convolution);
  registrar.add_expansion("MatMulInteger", 10, &expand_integer_matmul);
  registrar.add_expansion("QLinearConv", 10, &expand_quantized_convolution);
  registrar.add_expansion("QLinearMatMul", 10, &expand_quantized_matmul);
}

}  // namespace headrace
