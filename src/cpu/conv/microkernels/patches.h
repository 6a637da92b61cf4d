#pragma once

#include <cstdint>

#include "cpu/conv/microkernels/pixel_window.h"
#include "cpu/gemm/microkernels/left_rows.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// A *patch* is what a window sees from one output pixel: [taps, channels], with zeros for padding.
struct Patches {
  /// The first of `channels` channels of the first input pixel.
  const float* input;
  std::int64_t channels;

  /// Which patches, and which of their elements.
  Range pixels;
  Range elements;

  /// Of `patch_scratch_floats`.
  float* scratch;
};

/// Between copied patches, with room for a vector past each.
constexpr std::int64_t copy_stride(std::int64_t elements) {
  return odd_lines(elements + line_floats);
}

/// The elements of a patch that lie side by side in the input.
std::int64_t patch_piece_length(const PixelWindow& window, std::int64_t channels);

std::int64_t patch_scratch_floats(Extent patches, std::int64_t piece_length);

/// Finds the pieces of the patches in the input. Only those that touch the padding are copied.
using PatchRoutine = LeftRows (*)(const PixelWindow& window, const Patches& patches);

/// That of the active instruction set.
PatchRoutine patch_routine();

}  // namespace headrace::cpu::simd
