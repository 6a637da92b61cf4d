#pragma once

#include "cpu/conv/microkernels/nhwc_window.h"
#include "primitives/convolution.h"

namespace headrace::cpu::simd {

/// What a mean divides by, along one axis.
inline std::int64_t counted_taps(Pooling pooling, const WindowAxis& axis, std::int64_t position) {
  return pooling == Pooling::mean
             ? taps_inside(axis, position).count
             : taps_between(axis, position, -axis.padding_before, axis.input + axis.padding_after)
                   .count;
}

/// Pools some rows of planes of one channel, with a vector lane for each of neighbouring pixels.
/// The rows are counted through the batch. The bits are those of a `ChannelwiseRoutine`.
using PlanePoolRoutine = void (*)(const NhwcWindow& window, Pooling pooling, const float* input,
                                  Range rows, float* output);

inline bool can_pool_planes(const NhwcWindow& window) {
  return window.depth.is_idle() && window.width.step == 1 &&
         fits_plane_pool(window.height, window.width);
}

PlanePoolRoutine plane_pool_routine(const WindowAxis& width, Pooling pooling);

}  // namespace headrace::cpu::simd
