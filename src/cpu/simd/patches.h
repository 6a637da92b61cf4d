#pragma once

#include <cstdint>

#include "cpu/pixel_window.h"

namespace headrace::cpu::simd {

/// A *patch* is what a window sees from one output pixel: [taps, channels], with zeros for padding.
struct Patches {
  /// The first of `channels` channels of the first input pixel.
  const float* input;
  std::int64_t channels;

  /// Which patches, and which of their elements.
  Range pixels;
  Range elements;

  /// A row for each patch. Up to a vector past its end is overwritten.
  float* rows;
  std::int64_t row_stride;
};

using PatchRoutine = void (*)(const PixelWindow& window, const Patches& patches);

/// That of the active instruction set.
PatchRoutine patch_routine();

}  // namespace headrace::cpu::simd
