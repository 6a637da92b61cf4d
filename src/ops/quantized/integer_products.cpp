#include <numeric>

#include "ops/math/matmul.h"
#include "ops/neural/convolution.h"
#include "ops/quantized/patches.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "primitives/integer_matmul.h"
#include "primitives/precision.h"

namespace headrace {
namespace {

/// The same program for a first input that is cast to float32 already. Nothing if it reads that
/// input in another way.
std::optional<PointwiseProgram> without_first_cast(const PointwiseProgram& program) {
  PointwiseProgram rest{.input_count = program.input_count};
  std::vector<std::uint8_t> registers(program.input_count);
  std::iota(registers.begin(), registers.end(), 0);

  for (Instruction instruction : program.instructions()) {
    const std::span sources = std::span(instruction.operands).first(arity_of(instruction.function));

    if (std::ranges::count(sources, 0) == 0) {
      for (std::uint8_t& source : instruction.operands) {
        source = registers[source];
      }
      registers.push_back(rest.append(instruction));
    } else if (instruction.function == Function::cast && instruction.dtype == DataType::float32) {
      registers.push_back(0);
    } else {
      return std::nullopt;
    }
  }
  return rest;
}

/// Its inputs are those of the primitive, but that the left operand may be a vector, as for MatMul.
class IntegerMatMul final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "IntegerMatMul";

  explicit IntegerMatMul(const IntegerMatMulParameters& parameters = {})
      : parameters_(parameters) {}

  std::string describe() const {
    return fmt::format("{} {}", parameters_.gives_floats, fingerprint(parameters_.epilogue));
  }

  void infer(Inference& rule) const override {
    rule.set_type(parameters_.gives_floats ? DataType::float32 : DataType::int32);

    // The zero points broadcast to the product, as the operands of an epilogue do.
    infer_matrix_product(rule);
    if (rule.has_ranks()) {
      require_one_along_depth(rule, 2, 1);
      require_one_along_depth(rule, 3, 2);
    }
  }

  void convert(Conversion& node, Emitter& emit) const {
    const auto [left, right, product] = as_matrices(node, emit);

    std::vector<TensorHandle> operands = node.inputs();
    operands[0] = emit.dense(left);
    operands[1] = emit.launch(pack_integers_primitive, {}, {right}, right.shape);
    node.set_output(
        emit.launch(integer_matmul_primitive, parameters_, operands, node.output_shape(), product));
  }

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override {
    const std::optional<Dims>& left = node.inputs[0]->facts.shape;
    if (parameters_.gives_floats || !left || left->size() < 2) {
      return nullptr;
    }

    const std::optional<PointwiseProgram> rest = without_first_cast(epilogue);
    return rest ? graph.intern(IntegerMatMul({true, *rest})) : nullptr;
  }

 private:
  /// The depth is that many axes from the end of the zero points' operand.
  static void require_one_along_depth(Inference& rule, std::size_t input, std::size_t from_end) {
    const Dims& shape = rule.shape(input);
    const Dim count = shape.size() < from_end ? Dim(1) : shape[shape.size() - from_end];

    require_equal(count, 1, "along the axis that is summed, the numbers of zero points");
    if (count != 1) {
      rule.prove(false);
    }
  }

  IntegerMatMulParameters parameters_;
};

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

/// Depthwise groups would make matrices of one column. But their sums are short, and float32 holds
/// any 256 products of two differences of bytes exactly.
bool is_exact_in_floats(const Term& weights) {
  const std::int64_t groups = parse_groups(weights.node().definition());
  if (groups == 1 || rank_of(weights) < 3 || !weights.facts().has_fixed_shape()) {
    return false;
  }

  const Shape shape = to_shape(*weights.facts().shape);
  return has_narrow_groups(groups, shape[1], shape[0] / groups) &&
         element_count({shape.begin() + 1, shape.end()}) <= 256;
}

/// The zero points are vectors: one for all of the images, and one for each filter.
Term convolve_as_floats(const Quantized& images, const Quantized& weights) {
  const auto centered = [](const Quantized& operand) {
    return operand.bytes.to(DataType::float32) -
           align_parameter(operand.zero_point.to(DataType::float32), operand.bytes, 0);
  };

  Expansion& node = images.bytes.node();
  const Convolution convolution(node.definition(), /*is_transposed=*/false, /*has_bias=*/false);
  return Term(node, node.apply(convolution, {centered(images), centered(weights)}))
      .to(DataType::int32);
}

/// The same as a product of matrices for each group, with a row for each window.
Term convolve_as_matrices(const Quantized& images, const Quantized& weights) {
  Expansion& node = images.bytes.node();
  const std::int64_t rank = rank_of(weights.bytes);
  const Term patches = patches_of(images.bytes, weights.bytes, images.zero_point);
  const Term groups = size_along(patches, 1);

  Integers window_axes(rank - 2);
  std::iota(window_axes.begin(), window_axes.end(), 1);

  Integers channels_last = {0};
  for (const std::int64_t axis : window_axes) {
    channels_last.push_back(axis + 1);
  }
  channels_last.push_back(1);

  const Term rows(node, node.apply("Flatten", {permute_axes(weights.bytes, channels_last)}));
  Term filters = permute_axes(split_axis(rows, 0, groups), {0, 2, 1});
  for (std::int64_t axis = 1; axis < rank - 2; ++axis) {
    filters = insert_axes(filters, {1});
  }

  const Term by_filter = insert_axes(split_axis(weights.zero_point, 0, groups), window_axes);
  const Term sums(node,
                  node.apply(IntegerMatMul(), {patches, filters, images.zero_point, by_filter}));

  Integers order = {0, 1, rank};
  for (const std::int64_t axis : window_axes) {
    order.push_back(axis + 1);
  }
  return merge_axes(permute_axes(sums, order), 1);
}

Term convolve(Quantized images, Quantized weights) {
  const std::vector<AxisSize> sizes(rank_of(weights.bytes), any_size);
  images.bytes = expect_shape(images.bytes, "the input", sizes);
  images.zero_point =
      expect_shape(repeat_to(images.zero_point, {1}), "the input's zero point", {1});

  const Term count = size_along(weights.bytes, 0);
  weights.zero_point =
      expect_shape(repeat_to(weights.zero_point, {count}), "the zero points", {count});

  return is_exact_in_floats(weights.bytes) ? convolve_as_floats(images, weights)
                                           : convolve_as_matrices(images, weights);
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
