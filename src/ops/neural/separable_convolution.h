#pragma once

#include "ops/neural/convolution.h"

namespace headrace {

/// A depthwise convolution and then a pointwise one. Inputs: those of the first, then those of the
/// second without its data.
///
/// All but the data and the second epilogue's operands have fixed shapes that fit each other, and
/// are the same for every pixel.
class SeparableConvolution final : public Operation {
 public:
  static constexpr std::string_view type_name = "SeparableConvolution";

  SeparableConvolution(Convolution depthwise, Convolution pointwise);

  std::string describe() const;
  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const;

 private:
  /// The place of the pointwise weights among the inputs.
  std::size_t second_weights() const {
    return depthwise_.own_inputs() + depthwise_.epilogue().input_count - 1;
  }

  ConvolutionParameters depthwise_parameters(const Inference& rule) const {
    return depthwise_.parameters(rule);
  }

  Convolution depthwise_;
  Convolution pointwise_;
};

}  // namespace headrace
