#include "cpu/conv/microkernels/sliding_window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/sliding_window.cpp"
#include <hwy/foreach_target.h>

#include "cpu/conv/microkernels/line_taps-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Under a window of 7x7x7.
constexpr std::int64_t most_lines = 49;

/// Of a tile of two rows, or 0 if none fits the registers.
constexpr std::int64_t paired_pixels(std::int64_t taps, std::int64_t stride) {
  if (is_baseline) {
    return 0;
  }
  return widest_tile(taps - 1) == 2 ? tile_pixels : taps == 3 && stride == 1 ? tile_pixels / 2 : 0;
}

/// The lines of the input that a run sees. A tile has only nine products for each sum, so all that
/// can be worked out before it is.
struct SeenLines {
  HWY_INLINE SeenLines(const NhwcWindow& window, const ChannelwiseRun& job) {
    const NhwcWindow::Run& run = job.run;
    const WindowAxis& height = window.height;
    const Range layers = taps_inside(window.depth, run.layer);
    const std::int64_t line_weights = window.width.taps * next_multiple(job.channels, lanes);
    next_weights = -height.stride * line_weights;

    const auto add = [&](std::int64_t row, std::int64_t first_tap, std::int64_t end_tap) {
      const Range inside = taps_inside(height, row);

      for (std::int64_t layer = layers.first; layer < layers.end(); ++layer) {
        for (std::int64_t tap = std::max(first_tap, inside.first);
             tap < std::min(end_tap, inside.end()); ++tap) {
          lines[count++] = {
              reinterpret_cast<const float*>(job.input) +
                  window.line_offset(run.sample, window.depth.locate(run.layer, layer),
                                     height.locate(row, tap)),
              job.weights + (layer * height.taps + tap) * line_weights};
        }
      }
      return count;
    };

    if (job.rows == 1) {
      upper_end = shared_end = add(run.row, 0, height.taps);
    } else {
      upper_end = add(run.row, 0, height.stride);
      shared_end = add(run.row, height.stride, height.taps);
      add(run.row + 1, height.taps - height.stride, height.taps);
    }
  }

  struct Seen {
    const float* input;
    const float* weights;
  };

  /// First those of only the upper row, then those of both, and then those of only the lower one.
  std::array<Seen, most_lines> lines;
  std::int64_t upper_end;
  std::int64_t shared_end;
  std::int64_t count = 0;

  /// From a shared line's weights for the upper row to those for the lower one.
  std::int64_t next_weights;
};

/// The pixels of a run that belong to one phase.
template <std::int64_t taps, std::int64_t stride, std::int64_t rows>
class Phase {
 public:
  HWY_INLINE Phase(const NhwcWindow& window, const ChannelwiseRun& job, const SeenLines& seen,
                   std::int64_t phase)
      : seen_(seen),
        post_ops_(job.post_ops.from(job.run.pixel + phase, 0)),
        spacing_(window.width.dilation),
        channels_(job.channels),
        weight_stride_(next_multiple(channels_, lanes)),
        output_(job.output + phase * channels_),
        output_row_(job.row_floats),
        input_row_(window.height.stride * window.height.step),
        pixels_(in_steps(job.run.columns.count - phase)),
        width_(window.width),
        next_inputs_(reinterpret_cast<const float*>(job.upcoming)),
        next_results_(job.prefetches_output ? job.output + result_lead_floats : nullptr) {
    const std::int64_t column = width_.locate(job.run.columns.first + phase, 0);
    first_offset_ = column * width_.step;
    first_column_ = column < 0 ? -in_steps(-column) : in_steps(column + 1) - 1;
    width_.input = in_steps(width_.input - (column - first_column_ * spacing_));
    width_.step *= spacing_;

    // Each phase asks for its share of what lies together.
    for (const float** next : {&next_inputs_, &next_results_}) {
      *next += *next == nullptr ? 0 : phase * pixels_ * channels_;
    }
  }

  HWY_INLINE void convolve() {
    const std::int64_t whole = is_baseline ? 0 : channels_ & -lanes;

    for (std::int64_t pixel = 0; pixel < pixels_; pixel += pixels) {
      // Otherwise GCC would step dozens of addresses on the stack.
      keep_in_register(pixel);

      const Taps sliding(width_, first_column_ + pixel * stride);
      const std::int64_t present = pixels_ - pixel;
      const bool is_inside = sliding.is_inside() && present >= pixels;

      for (std::int64_t channel = 0; channel < whole; channel += lanes) {
        keep_in_register(channel);
        if (is_inside) {
          convolve_tile<false>(sliding, Sums<Whole>{{}, pixels, spacing_}, pixel, channel);
        } else {
          convolve_tile<true>(sliding, Sums<Whole>{{}, present, spacing_}, pixel, channel);
        }
      }

      for (std::int64_t channel = whole; channel < channels_; channel += lanes) {
        const Sums<Part> tile{lanes_between(0, channels_ - channel), present, spacing_};
        convolve_tile<true>(sliding, tile, pixel, channel);
      }
    }
  }

 private:
  static constexpr std::int64_t pixels = rows == 1 ? tile_pixels : paired_pixels(taps, stride);

  using Taps = SlidingTaps<taps, stride, pixels>;

  /// Of one row.
  template <class Last>
  using Sums = SumTile<pixels, 1, Last>;

  /// How many of so many neighbours belong to the phase of the first.
  HWY_INLINE std::int64_t in_steps(std::int64_t count) const {
    return spacing_ == 1 ? count : (count + spacing_ - 1) / spacing_;
  }

  template <bool is_at_edge, class Last>
  HWY_INLINE void convolve_tile(const Taps& sliding, const Sums<Last>& tile, std::int64_t pixel,
                                std::int64_t channel) {
    prefetch<pixels * lanes * stride>(next_inputs_, input_row_);
    prefetch<pixels * lanes>(next_results_, output_row_);

    Vectors<rows * pixels> sums;
    SumTile<rows * pixels, 1>::fill(sums, 0);

    const FloatReader reader(false, 0);
    const std::int64_t offset = first_offset_ + pixel * stride * width_.step + channel;
    const auto line = [&](std::int64_t index) HWY_ATTR {
      const SeenLines::Seen& seen = seen_.lines[index];
      return Line<Last, FloatReader>{seen.input + offset, reader, tile.last, seen.weights + channel,
                                     weight_stride_};
    };

    std::int64_t index = 0;
    for (; index < seen_.upper_end; ++index) {
      sliding.template add_line<1, is_at_edge>(sums, width_.step, line(index));
    }
    if constexpr (rows == 2) {
      for (; index < seen_.shared_end; ++index) {
        sliding.template add_line<1, is_at_edge, 2>(sums, width_.step, line(index),
                                                    seen_.next_weights);
      }
      for (; index < seen_.count; ++index) {
        sliding.template add_line<1, is_at_edge>(sums + pixels, width_.step, line(index));
      }
    }

#pragma GCC unroll 2
    for (std::int64_t row = 0; row < rows; ++row) {
      post_ops_.apply(tile, sums + row * pixels, row * width_.output + pixel * spacing_, channel);
      tile.write(sums + row * pixels,
                 output_ + row * output_row_ + pixel * spacing_ * channels_ + channel, channels_);
    }
  }

  template <std::int64_t floats>
  HWY_INLINE static void prefetch(const float*& next, std::int64_t row_floats) {
    constexpr std::int64_t lines = rows * divide_up(floats, line_floats);

    if (next != nullptr) {
#pragma GCC unroll 32
      for (std::int64_t line = 0; line < lines; ++line) {
        __builtin_prefetch(next + line % rows * row_floats + line / rows * line_floats, 0, 2);
      }
      next += floats;
    }
  }

  const SeenLines& seen_;
  UsualPostOps post_ops_;
  std::int64_t spacing_;
  std::int64_t channels_;
  std::int64_t weight_stride_;
  float* output_;

  /// The floats from the upper row's to the lower one's.
  std::int64_t output_row_;
  std::int64_t input_row_;

  std::int64_t pixels_;

  /// As if only this phase's inputs were there.
  NhwcWindow::Axis width_;
  std::int64_t first_column_ = 0;
  std::int64_t first_offset_ = 0;

  /// Null unless they are prefetched.
  const float* next_inputs_;
  const float* next_results_;
};

template <std::int64_t taps, std::int64_t stride, std::int64_t rows>
HWY_FLATTEN void slide(const NhwcWindow& window, const ChannelwiseRun& job) {
  const SeenLines seen(window, job);
  for (std::int64_t phase = 0; phase < window.width.dilation; ++phase) {
    Phase<taps, stride, rows>(window, job, seen, phase).convolve();
  }
}

template <std::int64_t taps, std::int64_t stride>
ChannelwiseRoutines sliding_routines(const NhwcWindow& window) {
  ChannelwiseRoutines routines{slide<taps, stride, 1>};

  if constexpr (paired_pixels(taps, stride) > 0) {
    const WindowAxis& height = window.height;
    if (window.depth.is_idle() && height.dilation == 1 && height.stride < height.taps &&
        height.inputs_under(2) <= most_lines) {
      routines.two_rows = slide<taps, stride, 2>;
    }
  }
  return routines;
}

ChannelwiseRoutines find_sliding_window_routines(const NhwcWindow& window) {
  const WindowAxis& width = window.width;
  if (window.depth.taps * window.height.taps > most_lines || width.stride > 2 ||
      count_phases(width) != width.dilation) {
    return {};
  }

  switch (width.taps) {
    case 3:
      return width.stride == 1 ? sliding_routines<3, 1>(window) : sliding_routines<3, 2>(window);
    case 5:
      return width.stride == 1 ? sliding_routines<5, 1>(window) : sliding_routines<5, 2>(window);
    case 7:
      return width.stride == 1 ? sliding_routines<7, 1>(window) : sliding_routines<7, 2>(window);
    default:
      return {};
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_sliding_window_routines);

ChannelwiseRoutines sliding_window_routines(const NhwcWindow& window) {
  return HWY_DYNAMIC_DISPATCH(find_sliding_window_routines)(window);
}

}  // namespace headrace::cpu::simd
#endif
