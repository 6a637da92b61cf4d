#include "ops/neural/softmax.h"

#include "ops/registrar.h"

namespace headrace {

Softmax::Softmax(const Definition& definition)
    : flattens_(definition.opset < 13),
      parameters_{.axis = definition.integer("axis", flattens_ ? 1 : -1),
                  .logarithmic = definition.type == "LogSoftmax"} {}

bool Softmax::is_plain_over_last_axis(std::size_t rank) const {
  return !parameters_.logarithmic && resolve_axis(parameters_.axis, rank) == rank - 1;
}

void Softmax::infer(Inference& rule) const {
  rule.require_float32(0);
  rule.set_type(rule.dtype(0));
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& shape = rule.shape(0);
  const std::size_t mixed = resolve_axis(parameters_.axis, shape.size());
  rule.set_shape(shape);
  rule.prove();

  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis < mixed || (axis > mixed && !flattens_)) {
      rule.link_axis(0, axis, axis);
    }
  }
}

Layout Softmax::as_matrix(const Inference& rule) const {
  const Dims& shape = rule.shape(0);
  return Layout::dense(rule.dtype(0),
                       to_shape(flattened(shape, resolve_axis(parameters_.axis, shape.size()))));
}

void Softmax::convert(Conversion& node, Emitter& emit) const {
  TensorHandle input = node.input(0);
  SoftmaxParameters parameters = parameters_;

  if (flattens_) {
    input = emit.reshape(input, node.evaluate<&Softmax::as_matrix>("as_matrix"));
    parameters.axis = 1;
  }
  node.set_output(emit.launch(softmax_primitive, parameters, {emit.dense(input)},
                              node.output_shape(), input.shape));
}

void register_softmax(Registrar& registrar) {
  registrar.add<Softmax>("Softmax", 1);
  registrar.add<Softmax>("LogSoftmax", 1);
}

}  // namespace headrace
