#include "ops/neural/softmax.h"

#include <cmath>

#include "ops/math/lines.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// For float64, which devices have no kernel for.
class PlainSoftmaxKernel {
 public:
  PlainSoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands)
      : is_logarithmic_(parameters.logarithmic), lines_(operands.input(0).shape, parameters.axis) {}

  void launch(const Launch& launch) const {
    lines_.for_each(lines_.length, [&](std::int64_t from, std::int64_t to) {
      run_line(launch.input<double>(0) + from, launch.output<double>() + to);
    });
  }

 private:
  void run_line(const double* input, double* output) const {
    const std::int64_t end = lines_.length * lines_.stride;
    std::int64_t peak = 0;
    for (std::int64_t at = 0; at < end; at += lines_.stride) {
      peak = input[at] > input[peak] ? at : peak;
    }

    // The peak's own 1 stays out of the sum, where it would round small terms away. What is left
    // of that term is zero, or NaN if the peak is not finite.
    double rest = 0;
    for (std::int64_t at = 0; at < end; at += lines_.stride) {
      const double shifted = input[at] - input[peak];
      const double weight = std::exp(shifted);
      output[at] = is_logarithmic_ ? shifted : weight;
      rest += at == peak ? weight - 1 : weight;
    }

    const double logarithm = std::log1p(rest);
    for (std::int64_t at = 0; at < end; at += lines_.stride) {
      output[at] = is_logarithmic_ ? output[at] - logarithm : output[at] / (1 + rest);
    }
  }

  bool is_logarithmic_;
  Lines lines_;
};

}  // namespace

Softmax::Softmax(const Definition& definition)
    : flattens_(definition.opset < 13),
      parameters_{.axis = definition.integer("axis", flattens_ ? 1 : -1),
                  .logarithmic = definition.type == "LogSoftmax"} {}

bool Softmax::is_plain_over_last_axis(std::size_t rank) const {
  return !parameters_.logarithmic && resolve_axis(parameters_.axis, rank) == rank - 1;
}

void Softmax::infer(Inference& rule) const {
  rule.require_type(0, {DataType::float32, DataType::float64});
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

  if (node.node().output()->facts.dtype == DataType::float64) {
    node.set_outputs(emit.launch_on_host<PlainSoftmaxKernel>(
        "softmax", emit.constant(parameters), {emit.dense(input)}, node.output_shapes()));
    return;
  }
  node.set_output(emit.launch(softmax_primitive, parameters, {emit.dense(input)},
                              node.output_shape(), input.shape));
}

void register_softmax(Registrar& registrar) {
  registrar.add<Softmax>("Softmax", 1);
  registrar.add<Softmax>("LogSoftmax", 1);
}

}  // namespace headrace
