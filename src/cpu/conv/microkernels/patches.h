#pragma once

#include <cstdint>

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/microkernels/left_rows.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// A *patch* is what a window sees from one output pixel: [taps, channels], padding included.
struct Patches {
  /// The first of `channels` channels of the first input pixel.
  const std::byte* input;
  std::int64_t channels;

  /// Which patches, and which of their elements.
  Range pixels;
  Range elements;

  /// Of `patch_scratch_bytes`.
  std::byte* scratch;

  /// For an input of bytes. Floats are padded with zeros.
  std::byte padding{};
};

/// Between copied patches, with room for a vector past each.
constexpr std::int64_t copy_stride(std::int64_t elements) {
  return odd_lines(elements + line_floats);
}

/// The elements of a patch that lie side by side in the input.
inline std::int64_t patch_piece_length(const NhwcWindow& window, std::int64_t channels) {
  // Neighbouring taps of whole pixels are one piece, unless each is long enough by itself: at the
  // edges, fewer of those touch the padding.
  constexpr std::int64_t long_piece = 64;
  const bool joins_taps =
      window.width.dilation == 1 && window.width.step == channels && channels < long_piece;
  return std::max<std::int64_t>(joins_taps ? window.width.taps * channels : channels, 1);
}

std::int64_t patch_scratch_bytes(const NhwcWindow& window, std::int64_t channels, Extent patches);

/// Finds the pieces of the patches in the input. Only those that touch the padding are copied.
using PatchRoutine = LeftRows (*)(const NhwcWindow& window, const Patches& patches);

/// That of the active instruction set, for floats or for bytes.
PatchRoutine patch_routine(const NhwcWindow& window);

}  // namespace headrace::cpu::simd
