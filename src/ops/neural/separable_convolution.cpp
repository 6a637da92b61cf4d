#include "ops/neural/separable_convolution.h"

#include <utility>

#include "lowering/emit/channels_last.h"
#include "ops/registrar.h"
#include "primitives/separable_convolution.h"

namespace headrace {
namespace {

SeparableParameters joined(const ConvolutionParameters& depthwise, const bool& has_bias,
                           const PointwiseProgram& epilogue) {
  return {depthwise, has_bias, epilogue};
}

}  // namespace

SeparableConvolution::SeparableConvolution(Convolution depthwise, Convolution pointwise)
    : depthwise_(std::move(depthwise)), pointwise_(std::move(pointwise)) {}

std::string SeparableConvolution::describe() const {
  return fmt::format("{}, then {}", depthwise_.describe(), pointwise_.describe());
}

void SeparableConvolution::infer(Inference& rule) const {
  const WindowGeometry& geometry = depthwise_.geometry();
  const Dims& weights = rule.shape(second_weights());

  Dims shape = convolution_shape(geometry, depthwise_.groups(), rule.shape(0), rule.shape(1));
  shape[channel_axis] = weights[0];

  rule.set_type(DataType::float32);
  rule.set_shape(shape);
  rule.set_depth({weights[1]});
  rule.link_axis(0, 0, 0);
  rule.link(geometry.row_link(rule.shape(1)[row_axis]));
  infer_epilogue(rule, second_weights() + pointwise_.own_inputs() - 1);
}

void SeparableConvolution::convert(Conversion& node, Emitter& emit) const {
  const TensorKernel kernel = emit.kernel_for(separable_convolution_primitive);
  const std::vector<TensorHandle> inputs = node.inputs();

  const std::vector<TensorHandle> first =
      depthwise_.lower_operands(std::span(inputs).subspan(1, second_weights() - 1), emit);
  const std::vector<TensorHandle> second =
      pointwise_.lower_operands(std::span(inputs).subspan(second_weights()), emit);

  std::vector<TensorHandle> operands = {as_pixels(emit, inputs[0]), second.front()};
  operands.insert(operands.end(), first.begin(), first.end());
  operands.insert(operands.end(), second.begin() + 1, second.end());

  const auto parameters = emit.apply<&joined>(
      "separable", node.evaluate_with_halo<&SeparableConvolution::depthwise_parameters>("window"),
      emit.constant(pointwise_.has_bias()), emit.constant(pointwise_.epilogue()));
  node.set_output(launch_into_pixels(emit, kernel, parameters.id, operands, node.output_shape()));
}

void register_separable_convolution(Registrar& registrar) {
  registrar.add_internal<SeparableConvolution>();
}

}  // namespace headrace
