#pragma once

#include <cstdint>

#include "cpu/pixel_window.h"
#include "cpu/simd/finish.h"

namespace headrace::cpu::simd {

/// What a window that keeps channels apart makes of the taps that lie in the input.
enum class Combination : std::uint8_t { weighted_sum, sum, maximum };

struct ChannelwiseRun {
  PixelWindow::Run run;
  std::int64_t channels = 0;

  /// The first pixel of the batch.
  const float* input = nullptr;
  float* output = nullptr;

  /// For a weighted sum: a row for each tap, of the channels rounded up to whole vectors.
  const float* weights = nullptr;

  /// For the whole output.
  Finish finish;

  /// Unless null, the new input of the next run. As much of it is asked for as this run reads.
  const std::byte* upcoming = nullptr;
};

/// Each output meets its taps in their order.
using ChannelwiseRoutine = void (*)(const PixelWindow& window, const ChannelwiseRun& run);

/// The best of the active instruction set for such a window.
ChannelwiseRoutine channelwise_routine(Combination combination, const WindowAxis& width);

}  // namespace headrace::cpu::simd
