#include "ops/neural/normalize.h"

#include "lowering/emit/conversion.h"

namespace headrace {

void Normalize::infer(Inference& rule) const {
  rule.require_float32(0);
  rule.set_type(rule.dtype(0));
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& shape = rule.shape(0);
  const std::size_t mixed = shape.size() - resolve_axis(parameters_.first_axis, shape.size());
  rule.set_shape(shape);
  rule.link_broadcast_axes(0, mixed);
  infer_epilogue(rule, 1);
  rule.prove(rule.surely_broadcast(1));
}

void Normalize::convert(Conversion& node, Emitter& emit) const {
  std::vector<TensorHandle> operands = node.inputs();
  operands[0] = emit.dense(operands[0]);
  node.set_output(emit.launch(normalize_primitive, parameters_, operands, node.output_shape()));
}

const Operator* Normalize::with_epilogue(Graph& graph, const Node& /*node*/,
                                         const PointwiseProgram& epilogue) const {
  if (parameters_.epilogue.instruction_count > 0) {
    return nullptr;
  }

  NormalizeParameters parameters = parameters_;
  parameters.epilogue = epilogue;
  return graph.intern(Normalize(parameters));
}

}  // namespace headrace
