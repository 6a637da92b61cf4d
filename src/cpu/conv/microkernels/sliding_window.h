#pragma once

#include "cpu/conv/microkernels/channelwise.h"

namespace headrace::cpu::simd {

/// The pixels of a row that lie a dilation apart are a *phase*. They see only inputs that do so
/// too, and among those their taps are neighbours. This is 1 where phases would not fill half a
/// tile.
inline std::int64_t count_phases(const WindowAxis& width) {
  return width.stride == 1 && width.output >= 4 * width.dilation ? width.dilation : 1;
}

/// For the usual depthwise convolution of float32, with 3, 5 or 7 taps along the width that are
/// neighbours within a phase, and a stride of 1 or 2. None for any other window.
ChannelwiseRoutines sliding_window_routines(const NhwcWindow& window);

}  // namespace headrace::cpu::simd
