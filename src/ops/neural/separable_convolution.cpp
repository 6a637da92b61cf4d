#include "ops/neural/separable_convolution.h"

#include <utility>

#include "lowering/emit/channels_last.h"
#include "primitives/separable_convolution.h"

namespace headrace {
namespace {

SeparableParameters joined(const ConvolutionParameters& depthwise,
                           const PointwiseProgram& epilogue) {
  return {depthwise, epilogue};
}

}  // namespace

SeparableConvolution::SeparableConvolution(Convolution depthwise, Convolution pointwise)
    : depthwise_(std::move(depthwise)), pointwise_(std::move(pointwise)) {}

void SeparableConvolution::infer(Inference& rule) const {
  const WindowGeometry& geometry = depthwise_.geometry();
  const Dims& weights = rule.shape(pointwise_weights);

  Dims shape = convolution_shape(geometry, depthwise_.groups(), rule.shape(0), rule.shape(1));
  shape[channel_axis] = weights[0];

  rule.set_type(DataType::float32);
  rule.set_shape(shape);
  rule.set_depth({weights[1]});
  rule.link_axis(0, 0, 0);
  rule.link(geometry.row_link(rule.shape(1)[row_axis]));

  // The first epilogue's operands are the same for every pixel, and were checked at load.
  infer_epilogue(rule, first_epilogue_operand + depthwise_.epilogue().input_count - 1);
}

void SeparableConvolution::convert(Conversion& node, Emitter& emit) const {
  const TensorKernel kernel = emit.kernel_for(separable_convolution_primitive);
  const TensorHandle& weights = node.input(depthwise_weights);

  std::vector<TensorHandle> operands = {
      as_nhwc(emit, node.input(data)), pointwise_.pack(node.input(pointwise_weights), emit),
      depthwise_.pack(weights, emit), emit.dense(node.optional_input(pointwise_bias)),
      emit.dense(node.optional_input(depthwise_bias))};
  for (const TensorHandle& operand : node.inputs(first_epilogue_operand)) {
    operands.push_back(as_nhwc_operand(emit, operand, weights.shape));
  }

  const auto parameters = emit.apply<&joined>(
      "separable", node.evaluate_with_halo<&SeparableConvolution::depthwise_parameters>("window"),
      emit.constant(pointwise_.epilogue()));
  node.set_output(launch_into_nhwc(emit, kernel, parameters.id, operands, node.output_shape()));
}

}  // namespace headrace
