#pragma once

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/microkernels/finisher.h"

namespace headrace::cpu::simd {

/// Some output pixels of a depthwise convolution of bytes.
struct DepthwiseDots {
  Range pixels;
  std::int64_t channels;

  /// The first pixel of the batch.
  const std::byte* input;
  bool is_signed;
  int zero_point;

  /// A row for each tap, in whole vectors. All are numbers of int8.
  const float* weights;

  /// For the whole output.
  PostOps post_ops;
  Tile result;
};

/// Interleaves the bytes of four rows of the input, so that one dot product takes four taps that
/// lie above each other.
using DepthwiseDotsRoutine = void (*)(const NhwcWindow& window, const DepthwiseDots& job);

/// That of the active instruction set. Null if the processor has no dot products, or if the window
/// is too flat to gain from them, or too large.
DepthwiseDotsRoutine depthwise_dots_routine(const NhwcWindow& window);

}  // namespace headrace::cpu::simd
