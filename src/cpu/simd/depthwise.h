#pragma once

#include <cstdint>

#include "cpu/plane_strides.h"
#include "cpu/simd/finish.h"
#include "primitives/window.h"

namespace headrace::cpu::simd {

/// Some output rows of some channels of a depthwise convolution with two axes. The addresses and
/// the steps' operands all begin with channel 0.
struct DepthwiseBlock {
  /// The rows whose sums are held in registers together.
  static constexpr std::int64_t tile_rows = 8;

  WindowAxis height;
  WindowAxis width;

  Range channels;
  Range rows;

  const float* input = nullptr;
  const float* weights = nullptr;
  float* output = nullptr;
  PlaneStrides strides;
  Finish finish;
};

using DepthwiseRoutine = void (*)(const DepthwiseBlock& block);

/// That of the active instruction set. Null if there is none for such a window.
DepthwiseRoutine depthwise_routine(const Window& window);

}  // namespace headrace::cpu::simd
