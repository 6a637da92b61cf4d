#pragma once

#include <algorithm>
#include <array>

#include "base/layout.h"
#include "cpu/tiles/prefetch.h"
#include "primitives/window.h"

namespace headrace::cpu {

/// A window over a tensor [batch, spatial..., channels], always with three axes. Output pixels are
/// numbered in row-major order through the batch, and so are taps. Steps count elements.
struct NhwcWindow {
  struct Axis : WindowAxis {
    /// From one input pixel to the next.
    std::int64_t step = 0;
  };

  /// Neighbouring output pixels along the width.
  struct Run {
    /// The number of the first.
    std::int64_t pixel;

    std::int64_t sample;
    std::int64_t layer;
    std::int64_t row;
    Range columns;
  };

  /// Without the idle axes, runs are as long as they can be.
  enum class IdleAxes : std::uint8_t { dropped, kept };

  NhwcWindow(const Window& window, const Layout& input, IdleAxes idle_axes = IdleAxes::dropped);

  std::int64_t taps() const { return depth.taps * height.taps * width.taps; }

  std::int64_t output_pixels() const { return batch * depth.output * height.output * width.output; }

  /// To the first pixel of a line of the input.
  std::int64_t line_offset(std::int64_t sample, std::int64_t layer, std::int64_t row) const {
    return ring_rows == 0 ? sample * sample_step + layer * depth.step + row * height.step
                          : (sample * height.input + row) % ring_rows * height.step;
  }

  /// An empty run that begins with that pixel.
  Run run_at(std::int64_t pixel) const;

  /// The input that as many pixels after these will be the first to read, or the most of it that
  /// lies together.
  simd::Prefetch inputs_after(Range pixels, const std::byte* input) const;

  /// To the start of the next row.
  void advance(Run& run) const {
    run.pixel += width.output - run.columns.first;
    run.columns.first = 0;

    if (++run.row == height.output) {
      run.row = 0;
      if (++run.layer == depth.output) {
        run.layer = 0;
        ++run.sample;
      }
    }
  }

  /// Cuts the pixels into runs, and calls `visit` with each.
  template <class Visitor>
  void for_each_run(Range pixels, const Visitor& visit) const {
    for (Run run = run_at(pixels.first); run.pixel < pixels.end(); advance(run)) {
      run.columns.count = std::min(width.output - run.columns.first, pixels.end() - run.pixel);
      visit(run);
    }
  }

  Axis depth;
  Axis height;
  Axis width;

  std::int64_t batch;
  std::int64_t sample_step;
  std::int64_t element_bytes;

  /// Unless 0, the input has no layers, and its rows go round a buffer that holds so many. Only
  /// windows that keep channels apart can read that.
  std::int64_t ring_rows = 0;
};

}  // namespace headrace::cpu
