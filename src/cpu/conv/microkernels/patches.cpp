#include "cpu/conv/microkernels/patches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/patches.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The same part of several neighbouring patches, which lies side by side in the input too.
struct Piece {
  /// Of the first patch. It may lie outside the input's row.
  const float* source;
  std::int64_t source_stride;

  /// The first patch's elements that lie inside it. Each patch's begin `shift` elements earlier.
  std::int64_t first_inside;
  std::int64_t end_inside;
  std::int64_t shift;

  std::int64_t length;

  /// Where the first patch's goes if it must be copied. Up to a vector past it is overwritten.
  float* target;
};

HWY_INLINE bool is_inside(const Piece& piece, std::int64_t patch) {
  const std::int64_t shift = patch * piece.shift;
  return piece.first_inside <= shift && piece.end_inside - shift >= piece.length;
}

HWY_INLINE const float* copy_with_zeros(const Piece& piece, std::int64_t patch,
                                        std::int64_t row_stride) {
  const float* source = piece.source + patch * piece.source_stride;
  float* target = piece.target + patch * row_stride;
  const std::int64_t start = piece.first_inside - patch * piece.shift;
  const std::int64_t end = std::min(piece.end_inside - patch * piece.shift, piece.length);

  for (std::int64_t first = 0; first < piece.length; first += lanes) {
    const bool is_padding = first >= end || first + lanes <= start;
    store(is_padding ? splat(0) : load(source + first, lanes_between(start - first, end - first)),
          target + first);
  }
  return target;
}

/// `skipped` is how far the piece lies from where it would begin, if all of it were wanted.
HWY_INLINE void find_piece(const Piece piece, std::int64_t patches, std::int64_t row_stride,
                           std::int64_t skipped, const float** starts) {
  std::int64_t first = 0;
  for (; first < patches && !is_inside(piece, first); ++first) {
    starts[first] = copy_with_zeros(piece, first, row_stride) - skipped;
  }
  for (; patches > first && !is_inside(piece, patches - 1); --patches) {
    starts[patches - 1] = copy_with_zeros(piece, patches - 1, row_stride) - skipped;
  }

  const float* source = piece.source + first * piece.source_stride - skipped;
  for (; first < patches; ++first, source += piece.source_stride) {
    starts[first] = source;
  }
}

/// Pieces are copied from left to right, so none writes over one before it.
LeftRows find_patches(const PixelWindow& window, const Patches& patches) {
  const PixelWindow::Axis& width = window.width;
  const std::int64_t channels = patches.channels;
  const Range elements = patches.elements;
  if (elements.count == 0) {
    return {};
  }

  const std::int64_t piece_length = patch_piece_length(window, channels);
  const std::int64_t piece_taps = piece_length / channels;
  const std::int64_t row_stride = copy_stride(elements.count);
  auto* table =
      reinterpret_cast<const float**>(patches.scratch + patches.pixels.count * row_stride);

  window.for_each_run(patches.pixels, [&](const PixelWindow::Run& run) HWY_ATTR {
    float* rows = patches.scratch + (run.pixel - patches.pixels.first) * row_stride;
    const float** starts = table + (run.pixel - patches.pixels.first);
    std::int64_t start = 0;

    for (std::int64_t layer_tap = 0; layer_tap < window.depth.taps; ++layer_tap) {
      for (std::int64_t row_tap = 0; row_tap < window.height.taps; ++row_tap) {
        const std::int64_t z = window.depth.locate(run.layer, layer_tap);
        const std::int64_t y = window.height.locate(run.row, row_tap);
        const bool has_line = z >= 0 && z < window.depth.input && y >= 0 && y < window.height.input;
        const float* line = patches.input + run.sample * window.sample_step +
                            z * window.depth.step + y * window.height.step;

        for (std::int64_t tap = 0; tap < width.taps; tap += piece_taps, start += piece_length) {
          const std::int64_t first = std::max(start, elements.first);
          const std::int64_t end = std::min(start + piece_length, elements.end());
          if (first >= end) {
            continue;
          }

          const std::int64_t x = width.locate(run.columns.first, tap);
          const std::int64_t origin = x * channels + first - start;
          find_piece({.source = line + x * width.step + first - start,
                      .source_stride = width.stride * width.step,
                      .first_inside = -origin,
                      .end_inside = has_line ? width.input * channels - origin : 0,
                      .shift = width.stride * channels,
                      .length = end - first,
                      .target = rows + first - elements.first},
                     run.columns.count, row_stride, first - start, starts);
          starts += patches.pixels.count;
        }
      }
    }
  });

  return {.stride = patches.pixels.count,
          .starts = table,
          .piece_words = piece_length,
          .skipped = elements.first % piece_length};
}

PatchRoutine find_patch_routine() {
  return find_patches;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

std::int64_t patch_piece_length(const PixelWindow& window, std::int64_t channels) {
  // Neighbouring taps of whole pixels are one piece, unless each is long enough by itself: at the
  // edges, fewer of those touch the padding.
  constexpr std::int64_t long_piece = 64;
  const bool joins_taps =
      window.width.dilation == 1 && window.width.step == channels && channels < long_piece;
  return std::max<std::int64_t>(joins_taps ? window.width.taps * channels : channels, 1);
}

std::int64_t patch_scratch_floats(Extent patches, std::int64_t piece_length) {
  constexpr std::int64_t address_floats = sizeof(const float*) / float_bytes;
  const std::int64_t most_pieces = patches.columns / piece_length + 2;
  return patches.rows * (copy_stride(patches.columns) + most_pieces * address_floats);
}

HWY_EXPORT(find_patch_routine);

PatchRoutine patch_routine() {
  return HWY_DYNAMIC_DISPATCH(find_patch_routine)();
}

}  // namespace headrace::cpu::simd
#endif
