#include "ops/neural/separable_convolution.h"

#include <utility>

#include "lowering/emit/channels_last.h"

namespace headrace {

SeparableConvolution::SeparableConvolution(std::vector<Convolution> convolutions,
                                           std::size_t depthwise,
                                           std::optional<WindowGeometry> pool)
    : convolutions_(std::move(convolutions)), depthwise_(depthwise), pool_(std::move(pool)) {}

std::size_t SeparableConvolution::weights_input(std::size_t layer) const {
  std::size_t input = 1;
  for (std::size_t earlier = 0; earlier < layer; ++earlier) {
    input += 1 + convolutions_[earlier].epilogue().input_count;
  }
  return input;
}

void SeparableConvolution::infer(Inference& rule) const {
  const std::size_t last = convolutions_.size() - 1;

  Dims shape = rule.shape(0);
  for (std::size_t layer = 0; layer <= last; ++layer) {
    const Convolution& convolution = convolutions_[layer];
    shape = convolution_shape(convolution.geometry(), convolution.groups(), shape,
                              rule.shape(weights_input(layer)));
  }
  if (pool_) {
    shape = with_spatial_sizes(shape[0], shape[1],
                               pool_->output_sizes(spatial_sizes(shape), pool_->declared_taps()));
  }

  const Dims& depthwise = rule.shape(weights_input(depthwise_));
  rule.set_type(DataType::float32);
  rule.set_shape(shape);
  rule.set_depth({rule.shape(weights_input(last == depthwise_ ? 0 : last))[1]});
  rule.link_axis(0, 0, 0);
  rule.link(convolutions_[depthwise_].geometry().row_link(depthwise[row_axis]));

  // The other epilogues' operands were checked at load.
  if (!pool_) {
    infer_epilogue(rule, weights_input(last) + 2);
  }
}

void SeparableConvolution::convert(Conversion& node, Emitter& emit) const {
  const TensorKernel kernel = emit.kernel_for(separable_convolution_primitive);
  std::vector<TensorHandle> operands = {as_nhwc(emit, node.input(0))};

  for (std::size_t layer = 0; layer < convolutions_.size(); ++layer) {
    const std::size_t first = weights_input(layer);
    const TensorHandle& weights = node.input(first);

    operands.push_back(convolutions_[layer].pack(weights, emit));
    operands.push_back(emit.dense(node.optional_input(first + 1)));
    for (std::size_t operand = first + 2; operand < weights_input(layer + 1); ++operand) {
      operands.push_back(as_nhwc_operand(emit, node.input(operand), weights.shape));
    }
  }

  const auto parameters = node.evaluate_with_halo<&SeparableConvolution::parameters>("window");
  node.set_output(launch_into_nhwc(emit, kernel, parameters.id, operands, node.output_shape()));
}

SeparableParameters SeparableConvolution::parameters(const Inference& rule) const {
  const Convolution& depthwise = convolutions_[depthwise_];
  const Dims taps = spatial_sizes(rule.shape(weights_input(depthwise_)));

  SeparableParameters parameters{
      .depthwise = {depthwise.geometry().resolve(spatial_sizes(rule.shape(0)), taps),
                    depthwise.groups(), depthwise.epilogue()}};
  if (depthwise_ > 0) {
    parameters.expansion = convolutions_.front().epilogue();
  }
  if (depthwise_ + 1 < convolutions_.size()) {
    parameters.projection = convolutions_.back().epilogue();
  }

  for (WindowAxis& axis : parameters.depthwise.window) {
    const std::int64_t side = pool_ ? pool_->declared_taps()[parameters.pool.size()].value() : 1;
    parameters.pool.push_back(side);
    axis.output -= axis.output % side;
  }
  return parameters;
}

}  // namespace headrace
