#include "cpu/conv/microkernels/patches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/patches.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The same part of several neighbouring patches, which lies side by side in the input too.
template <class Element>
struct Piece {
  /// Of the first patch. It may lie outside the input's row.
  const Element* source;
  std::int64_t source_stride;

  /// The first patch's elements that lie inside it. Each patch's begin `shift` elements earlier.
  std::int64_t first_inside;
  std::int64_t end_inside;
  std::int64_t shift;

  std::int64_t length;

  /// Where the first patch's goes if it must be copied. Up to a vector past it is overwritten.
  Element* target;
  Element padding;
};

template <class Element>
HWY_INLINE bool is_inside(const Piece<Element>& piece, std::int64_t patch) {
  const std::int64_t shift = patch * piece.shift;
  return piece.first_inside <= shift && piece.end_inside - shift >= piece.length;
}

template <class Element>
HWY_INLINE const Element* copy_padded(const Piece<Element>& piece, std::int64_t patch,
                                      std::int64_t row_stride) {
  const Element* source = piece.source + patch * piece.source_stride;
  Element* target = piece.target + patch * row_stride;
  const std::int64_t start = piece.first_inside - patch * piece.shift;
  const std::int64_t end = std::min(piece.end_inside - patch * piece.shift, piece.length);

  if constexpr (sizeof(Element) == 1) {
    const std::int64_t first = std::max<std::int64_t>(start, 0);
    std::fill_n(target, piece.length, piece.padding);
    std::copy_n(source + first, end - first, target + first);
  } else {
    for (std::int64_t first = 0; first < piece.length; first += lanes) {
      const bool is_padding = first >= end || first + lanes <= start;
      store(is_padding ? splat(0) : load(source + first, lanes_between(start - first, end - first)),
            target + first);
    }
  }
  return target;
}

/// `skipped` is how far the piece lies from where it would begin, if all of it were wanted.
template <class Element>
HWY_INLINE void find_piece(const Piece<Element> piece, std::int64_t patches,
                           std::int64_t row_stride, std::int64_t skipped,
                           const std::byte** starts) {
  const auto start_of = [skipped](const Element* source) {
    return reinterpret_cast<const std::byte*>(source - skipped);
  };

  std::int64_t first = 0;
  for (; first < patches && !is_inside(piece, first); ++first) {
    starts[first] = start_of(copy_padded(piece, first, row_stride));
  }
  for (; patches > first && !is_inside(piece, patches - 1); --patches) {
    starts[patches - 1] = start_of(copy_padded(piece, patches - 1, row_stride));
  }

  const Element* source = piece.source + first * piece.source_stride;
  for (; first < patches; ++first, source += piece.source_stride) {
    starts[first] = start_of(source);
  }
}

/// Pieces are copied from left to right, so none writes over one before it.
template <class Element>
LeftRows find_patches(const NhwcWindow& window, const Patches& patches) {
  constexpr std::int64_t size = sizeof(Element);
  const NhwcWindow::Axis& width = window.width;
  const std::int64_t channels = patches.channels;
  const Range elements = patches.elements;
  if (elements.count == 0) {
    return {};
  }

  const std::int64_t piece_length = patch_piece_length(window, channels);
  const std::int64_t piece_taps = piece_length / channels;
  const std::int64_t row_stride = copy_stride(elements.count);
  auto* copies = reinterpret_cast<Element*>(patches.scratch);
  auto* table = reinterpret_cast<const std::byte**>(copies + patches.pixels.count * row_stride);

  window.for_each_run(patches.pixels, [&](const NhwcWindow::Run& run) HWY_ATTR {
    Element* rows = copies + (run.pixel - patches.pixels.first) * row_stride;
    const std::byte** starts = table + (run.pixel - patches.pixels.first);
    std::int64_t start = 0;

    for (std::int64_t layer_tap = 0; layer_tap < window.depth.taps; ++layer_tap) {
      for (std::int64_t row_tap = 0; row_tap < window.height.taps; ++row_tap) {
        const std::int64_t z = window.depth.locate(run.layer, layer_tap);
        const std::int64_t y = window.height.locate(run.row, row_tap);
        const bool has_line = z >= 0 && z < window.depth.input && y >= 0 && y < window.height.input;
        const Element* line = reinterpret_cast<const Element*>(patches.input) +
                              run.sample * window.sample_step + z * window.depth.step +
                              y * window.height.step;

        for (std::int64_t tap = 0; tap < width.taps; tap += piece_taps, start += piece_length) {
          const std::int64_t first = std::max(start, elements.first);
          const std::int64_t end = std::min(start + piece_length, elements.end());
          if (first >= end) {
            continue;
          }

          const std::int64_t x = width.locate(run.columns.first, tap);
          const std::int64_t origin = x * channels + first - start;
          find_piece<Element>({.source = line + x * width.step + first - start,
                               .source_stride = width.stride * width.step,
                               .first_inside = -origin,
                               .end_inside = has_line ? width.input * channels - origin : 0,
                               .shift = width.stride * channels,
                               .length = end - first,
                               .target = rows + first - elements.first,
                               .padding = static_cast<Element>(patches.padding)},
                              run.columns.count, row_stride, first - start, starts);
          starts += patches.pixels.count;
        }
      }
    }
  });

  return {.stride = patches.pixels.count,
          .starts = table,
          .piece_bytes = piece_length * size,
          .skipped = elements.first % piece_length * size};
}

PatchRoutine find_patch_routine(std::int64_t element_bytes) {
  return element_bytes == 1 ? find_patches<std::uint8_t> : find_patches<float>;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

std::int64_t patch_scratch_bytes(const NhwcWindow& window, std::int64_t channels, Extent patches) {
  const std::int64_t most_pieces = patches.columns / patch_piece_length(window, channels) + 2;
  return patches.rows * (copy_stride(patches.columns) * window.element_bytes +
                         most_pieces * std::int64_t{sizeof(void*)});
}

HWY_EXPORT(find_patch_routine);

PatchRoutine patch_routine(const NhwcWindow& window) {
  return HWY_DYNAMIC_DISPATCH(find_patch_routine)(window.element_bytes);
}

}  // namespace headrace::cpu::simd
#endif
