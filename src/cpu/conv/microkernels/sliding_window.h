#pragma once

#include "cpu/conv/microkernels/channelwise.h"

namespace headrace::cpu::simd {

/// For the usual depthwise convolution of float32, with 3, 5 or 7 taps along the width and a stride
/// or a dilation of 2 at most. Null for any other window.
ChannelwiseRoutine sliding_window_routine(const NhwcWindow& window);

}  // namespace headrace::cpu::simd
