#include "ops/quantized/integer_matmul.h"

#include "base/elements.h"
#include "ops/math/matmul.h"
#include "primitives/integer_products.h"

namespace headrace {
namespace {

/// The depth is that many axes from the end of the zero points' operand.
void require_one_along_depth(Inference& rule, std::size_t input, std::size_t from_end) {
  const Dims& shape = rule.shape(input);
  const Dim count = shape.size() < from_end ? Dim(1) : shape[shape.size() - from_end];

  require_equal(count, 1, "along the axis that is summed, the numbers of zero points");
  if (count != 1) {
    rule.prove(false);
  }
}

Layout without_strides(const Layout& layout) {
  Layout view = layout;
  std::ranges::fill(view.strides, 0);
  return view;
}

}  // namespace

TensorHandle lower_zero_points(const Conversion& node, std::size_t input, Emitter& emit) {
  const Value& value = *node.node().inputs[input];
  const TensorHandle& given = node.input(input);
  if (!value.is_constant()) {
    return given;
  }

  const std::vector<double> numbers = read_numbers(value.facts.elements);
  return std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end()
             ? emit.view(given, emit.apply<&without_strides>("one_value", given.layout))
             : given;
}

void IntegerMatMul::infer(Inference& rule) const {
  rule.set_type(result_.dtype());

  // The zero points broadcast to the product, as the operands of an epilogue do.
  infer_matrix_product(rule);
  if (rule.has_ranks()) {
    require_one_along_depth(rule, 2, 1);
    require_one_along_depth(rule, 3, 2);
  }
}

void IntegerMatMul::convert(Conversion& node, Emitter& emit) const {
  const auto [left, right, product] = as_matrices(node, emit);

  std::vector<TensorHandle> operands = node.inputs();
  operands[0] = emit.dense(left);
  operands[1] = emit.launch(pack_integers_primitive, {}, {right}, right.shape);
  operands[3] = lower_zero_points(node, 3, emit);
  node.set_output(emit.launch(integer_matmul_primitive, {result_.epilogue()}, operands,
                              node.output_shape(), product));
}

const Operator* IntegerMatMul::with_epilogue(Graph& graph, const Node& node,
                                             const PointwiseProgram& epilogue) const {
  const std::optional<Dims>& left = node.inputs[0]->facts.shape;
  const std::optional<IntegerResult> result = result_.followed_by(epilogue);
  return result && left && left->size() >= 2 ? graph.intern(IntegerMatMul(*result)) : nullptr;
}

}  // namespace headrace
