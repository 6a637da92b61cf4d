#pragma once

#include "primitives/convolution.h"

namespace headrace {

struct SeparableParameters {
  /// Each filter has one channel to itself.
  ConvolutionParameters depthwise;

  /// Of the pointwise convolution, which has one group and sees just the pixel that it computes.
  bool has_bias = false;
  PointwiseProgram epilogue;
};

Cost cost_of_separable_convolution(const Operands& operands);

/// A depthwise convolution and then a pointwise one, with the bits that they would give in turn.
///
/// Inputs: the pixels; the results of `pack_filters` for the pointwise filters and for the
/// depthwise ones; the depthwise bias if there is one, and that epilogue's operands; then the same
/// of the pointwise convolution. Output: float32 pixels.
inline constexpr Primitive<SeparableParameters> separable_convolution_primitive{
    "separable_convolution", &cost_of_separable_convolution};

}  // namespace headrace
