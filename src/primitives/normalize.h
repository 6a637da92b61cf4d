#pragma once

#include "primitives/pointwise.h"

namespace headrace {

struct SoftmaxParameters {
  /// Counts from the end when negative.
  std::int64_t axis = -1;
  bool logarithmic = false;
};

/// Input: dense float32. Output: the same shape.
inline constexpr Primitive<SoftmaxParameters> softmax_primitive{"softmax"};

struct NormalizeParameters {
  /// Statistics are taken over this axis and all after it. Counts from the end when negative.
  std::int64_t first_axis = -1;
  float epsilon = 0;

  /// With `false` the mean is taken to be zero, which gives the root-mean-square norm.
  bool centered = true;

  /// The gain and the shift are this.
  PointwiseProgram epilogue;
};

/// `(x - mean) / sqrt(mean((x - mean)^2) + epsilon)`.
///
/// Inputs: dense float32, then the epilogue's operands. Output: the same shape.
inline constexpr Primitive<NormalizeParameters> normalize_primitive{"normalize"};

}  // namespace headrace
