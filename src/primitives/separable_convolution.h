#pragma once

#include "primitives/convolution.h"

namespace headrace {

/// A depthwise convolution and the layers around it. A pointwise one has one group and sees just
/// the pixel that it computes, so its epilogue is all that there is to say of it.
struct SeparableParameters {
  /// The pointwise convolution before.
  std::optional<PointwiseProgram> expansion;

  /// Each filter has one channel to itself. Its output is whole windows of the pool.
  ConvolutionParameters depthwise;

  /// The pointwise convolution after.
  std::optional<PointwiseProgram> projection;

  /// For each axis, how many neighbours give their maximum in the end. Without a pool, all are 1.
  Shape pool;

  friend bool operator==(const SeparableParameters&, const SeparableParameters&) = default;
};

/// Those layers, with the bits that they would give in turn. With an expansion or a pool there are
/// at most two spatial axes.
///
/// Inputs: float32 NHWC. Then for each convolution, a result of `pack_filters`, an optional bias
/// and its epilogue's operands. Only those of the last layer may differ between pixels.
/// Output: float32 NHWC.
inline constexpr Primitive<SeparableParameters> separable_convolution_primitive{
    "separable_convolution"};

}  // namespace headrace
