#pragma once

#include "ops/neural/convolution.h"

namespace headrace {

/// A depthwise convolution and then a pointwise one. Inputs: those of `Input`, where a bias may be
/// null, then the operands of the first epilogue and those of the second.
///
/// All but the data and the second epilogue's operands have fixed shapes that fit each other, and
/// are the same for every pixel.
class SeparableConvolution final : public Operation {
 public:
  static constexpr std::string_view type_name = "SeparableConvolution";

  SeparableConvolution(Convolution depthwise, Convolution pointwise);

  auto identity() const { return std::tuple(depthwise_.identity(), pointwise_.identity()); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  enum Input : std::uint8_t {
    data,
    depthwise_weights,
    depthwise_bias,
    pointwise_weights,
    pointwise_bias,
    first_epilogue_operand
  };

  ConvolutionParameters depthwise_parameters(const Inference& rule) const {
    return depthwise_.parameters(rule);
  }

  Convolution depthwise_;
  Convolution pointwise_;
};

}  // namespace headrace
