#pragma once

#include <array>
#include <cstdint>

#include "cpu/arithmetic.h"
#include "primitives/window.h"

namespace headrace::cpu::simd {

/// Fills a panel with what a window sees at some output positions: a row for each tap of each
/// channel, of the positions rounded up to whole vectors. Padding is zero. A dilation may be
/// negative.
using GatherRoutine = void (*)(const std::array<WindowAxis, max_window_rank>& axes,
                               const float* planes, std::int64_t plane_stride,
                               std::int64_t channels, Range positions, float* panel);

/// That of the active instruction set.
GatherRoutine gather_routine();

}  // namespace headrace::cpu::simd
