#include "ops/neural/softmax.h"

#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

/// Only float32 has a kernel.
void expand_softmax(Expansion& node) {
  const Term x(node, node.input(0));
  if (x.dtype() != DataType::float64) {
    node.keep_as<Softmax>({x});
    return;
  }

  const Definition& definition = node.definition();
  Value* axes = definition.opset < 13 ? axes_from(x, definition.integer("axis", 1))
                                      : size_list(node, {definition.integer("axis", -1)});
  const Term shifted = x - node.apply("ReduceMax", {x, axes});
  const Term powers = shifted.then(Function::exponential);
  const Term sum(node, node.apply("ReduceSum", {powers, axes}));
  node.set_output(definition.type == "LogSoftmax" ? shifted - sum.then(Function::logarithm)
                                                  : powers / sum);
}

}  // namespace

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
  registrar.add<Softmax>("Softmax", 1, &expand_softmax);
  registrar.add<Softmax>("LogSoftmax", 1, &expand_softmax);
}

}  // namespace headrace
