#include "ops/quantized/integer_matmul.h"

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

}  // namespace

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
