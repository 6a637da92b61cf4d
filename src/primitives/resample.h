#pragma once

#include <cstdint>
#include <vector>

#include "primitives/primitive.h"

namespace headrace {

/// How the outputs along one axis follow from the inputs along it.
struct ResampleAxis {
  /// The inputs that each output is made of. With none, the axis passes through unchanged.
  std::int64_t taps = 0;

  /// Two tables of [taps, outputs]. Each index lies in the input.
  std::vector<std::int32_t> indices;
  std::vector<float> weights;

  /// Outputs before the first and from the end on get the fill value.
  std::int64_t first_inside = 0;
  std::int64_t end_inside = 0;

  friend bool operator==(const ResampleAxis&, const ResampleAxis&) = default;
};

struct ResampleParameters {
  std::vector<ResampleAxis> axes;

  /// If not, an axis has one tap at most and no weights, and elements are only moved.
  bool interpolates = false;

  /// Whether the last axis is channels that pass through. An interpolation blends all other axes
  /// before the width, which is then the axis before those, and else the last.
  bool has_nhwc = false;

  std::size_t held_bytes() const {
    std::size_t bytes = axes.size() * sizeof(ResampleAxis);
    for (const ResampleAxis& axis : axes) {
      bytes += axis.indices.size() * sizeof(std::int32_t) + axis.weights.size() * sizeof(float);
    }
    return bytes;
  }

  friend bool operator==(const ResampleParameters&, const ResampleParameters&) = default;
};

/// Inputs: a tensor, of float32 if it is interpolated, and the fill value, of the same type. The
/// tensor's last axis has stride 1. Output: the same type and rank, dense.
inline constexpr Primitive<ResampleParameters> resample_primitive{"resample"};

}  // namespace headrace
