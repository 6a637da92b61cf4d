#include <cmath>

#include "ops/host_operation.h"
#include "ops/math/lines.h"
#include "ops/registrar.h"
#include "primitives/normalize.h"

namespace headrace {
namespace {

/// Softmax and LogSoftmax.
class Softmax final : public HostOperation {
 public:
  explicit Softmax(const Definition& definition)
      : flattens_(definition.opset < 13),
        parameters_{.axis = definition.integer("axis", flattens_ ? 1 : -1),
                    .logarithmic = definition.type == "LogSoftmax"} {}

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      return;
    }

    const Dims& shape = rule.shape(0);
    const std::size_t mixed = resolve_axis(parameters_.axis, shape.size());
    rule.set_shape(shape);
    rule.prove();

    if (flattens_) {
      rule.link_broadcast_axes(0, shape.size() - mixed);
    } else {
      rule.link_axes_but(0, mixed);
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    if (node.node().output()->facts.dtype == DataType::float64) {
      HostOperation::convert(node, emit);
      return;
    }

    TensorHandle input = node.input(0);
    SoftmaxParameters parameters = parameters_;
    if (flattens_) {
      input = emit.reshape(input, node.evaluate<&Softmax::as_matrix>("as_matrix"));
      parameters.axis = 1;
    }
    node.set_output(emit.launch(softmax_primitive, parameters, {emit.dense(input)},
                                node.output_shape(), input.shape));
  }

 private:
  Layout as_matrix(const Inference& rule) const {
    const Dims& shape = rule.shape(0);
    return Layout::dense(rule.dtype(0),
                         to_shape(flattened(shape, resolve_axis(parameters_.axis, shape.size()))));
  }

  std::string_view kernel_name() const override { return "softmax"; }

  /// For float64, which devices have no kernel for.
  void compute(const HostLaunch& launch) const override {
    Lines lines(launch.input_layout(0).shape, parameters_.axis);
    if (flattens_) {
      lines.length *= std::exchange(lines.stride, 1);
    }
    const std::int64_t count = lines.length == 0 ? 0 : lines.count();
    launch.threads.for_each(count, work_of(25, lines.length), [&](std::int64_t line, int /*slot*/) {
      const std::int64_t offset = lines.offset(line, lines.length);
      run_line(lines, launch.input<double>(0) + offset, launch.output<double>() + offset);
    });
  }

  void run_line(const Lines& lines, const double* input, double* output) const {
    const std::int64_t end = lines.length * lines.stride;
    std::int64_t peak = 0;
    double highest = *input;
    for (std::int64_t at = 0; at < end; at += lines.stride) {
      if (input[at] > highest) {
        peak = at;
        highest = input[at];
      }
    }

    // The peak's own 1 stays out of the sum, where it would round small terms away. What is left
    // of that term is zero, or NaN if the peak is not finite.
    double rest = 0;
    for (std::int64_t at = 0; at < end; at += lines.stride) {
      const double shifted = input[at] - highest;
      const double weight = std::exp(shifted);
      output[at] = parameters_.logarithmic ? shifted : weight;
      rest += at == peak ? weight - 1 : weight;
    }

    const double shift = parameters_.logarithmic ? std::log1p(rest) : 0;
    const double factor = parameters_.logarithmic ? 1 : 1 / (1 + rest);
    for (std::int64_t at = 0; at < end; at += lines.stride) {
      output[at] = (output[at] - shift) * factor;
    }
  }

  /// Before opset 13, the axis and all after it count as one.
  bool flattens_;

  SoftmaxParameters parameters_;
};

}  // namespace

void register_softmax(Registrar& registrar) {
  registrar.add<Softmax>("Softmax", 1);
  registrar.add<Softmax>("LogSoftmax", 1);
}

}  // namespace headrace
