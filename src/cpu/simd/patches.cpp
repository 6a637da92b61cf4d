#include "cpu/simd/patches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/patches.cpp"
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
  float* target;
};

HWY_INLINE void copy_piece(Piece piece, std::int64_t patches, std::int64_t row_stride) {
  const std::int64_t whole = (piece.length - 1) / lanes * lanes;
  const Part last = lanes_between(0, piece.length - whole);

  for (std::int64_t patch = 0; patch < patches; ++patch) {
    if (HWY_LIKELY(piece.first_inside <= 0 && piece.end_inside >= piece.length)) {
      for (std::int64_t first = 0; first < whole; first += lanes) {
        store(load(piece.source + first), piece.target + first);
      }
      store(load(piece.source + whole, last), piece.target + whole);
    } else {
      const std::int64_t end = std::min(piece.end_inside, piece.length);
      for (std::int64_t first = 0; first < piece.length; first += lanes) {
        store(load(piece.source + first, lanes_between(piece.first_inside - first, end - first)),
              piece.target + first);
      }
    }

    piece.source += piece.source_stride;
    piece.target += row_stride;
    piece.first_inside -= piece.shift;
    piece.end_inside -= piece.shift;
  }
}

/// Pieces are written from left to right, so each covers what the one before it wrote past its end.
void gather_patches(const PixelWindow& window, const Patches& patches) {
  const PixelWindow::Axis& width = window.width;
  const std::int64_t channels = patches.channels;
  const Range elements = patches.elements;
  if (elements.count == 0) {
    return;
  }

  // Neighbouring taps of whole pixels are one piece, which matters where channels are few.
  const std::int64_t piece_taps = width.dilation == 1 && width.step == channels ? width.taps : 1;
  const std::int64_t piece_length = piece_taps * channels;

  window.for_each_run(patches.pixels, [&](const PixelWindow::Run& run) HWY_ATTR {
    float* rows = patches.rows + (run.pixel - patches.pixels.first) * patches.row_stride;
    std::int64_t start = 0;

    for (std::int64_t layer_tap = 0; layer_tap < window.depth.taps; ++layer_tap) {
      for (std::int64_t row_tap = 0; row_tap < window.height.taps; ++row_tap) {
        const std::int64_t z = window.depth.locate(run.layer, layer_tap);
        const std::int64_t y = window.height.locate(run.row, row_tap);
        const bool is_inside =
            z >= 0 && z < window.depth.input && y >= 0 && y < window.height.input;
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
          copy_piece({.source = line + x * width.step + first - start,
                      .source_stride = width.stride * width.step,
                      .first_inside = -origin,
                      .end_inside = (is_inside ? width.input * channels : 0) - origin,
                      .shift = width.stride * channels,
                      .length = end - first,
                      .target = rows + first - elements.first},
                     run.columns.count, patches.row_stride);
        }
      }
    }
  });
}

PatchRoutine find_patch_routine() {
  return gather_patches;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_patch_routine);

PatchRoutine patch_routine() {
  return HWY_DYNAMIC_DISPATCH(find_patch_routine)();
}

}  // namespace headrace::cpu::simd
#endif
