#pragma once

#include "primitives/convolution.h"

namespace headrace {

struct SeparableParameters {
  /// Each filter has one channel to itself.
  ConvolutionParameters depthwise;

  /// Of the pointwise convolution, which has one group and sees just the pixel that it computes.
  PointwiseProgram epilogue;
};

Cost cost_of_separable_convolution(const Operands& operands);

struct SeparableInput {
  enum : std::uint8_t {
    data,
    pointwise_filters,
    depthwise_filters,
    pointwise_bias,
    depthwise_bias,
    first_epilogue_operand
  };
};

/// A depthwise convolution and then a pointwise one, with the bits that they would give in turn.
///
/// Inputs: NHWC; two results of `pack_filters`; two optional biases; then the operands of the
/// depthwise epilogue, and those of the pointwise one. Output: float32 NHWC.
inline constexpr Primitive<SeparableParameters> separable_convolution_primitive{
    "separable_convolution", &cost_of_separable_convolution};

}  // namespace headrace
