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

/// The lines of the input that a run sees. A tile has only nine products for each sum, so all that
/// can be worked out before it is.
struct SeenLines {
  HWY_INLINE SeenLines(const NhwcWindow& window, const ChannelwiseRun& job) {
    const NhwcWindow::Run& run = job.run;
    const Range layers = taps_inside(window.depth, run.layer);
    const Range rows = taps_inside(window.height, run.row);
    const std::int64_t line_weights = window.width.taps * next_multiple(job.channels, lanes);

    for (std::int64_t layer = layers.first; layer < layers.end(); ++layer) {
      for (std::int64_t row = rows.first; row < rows.end(); ++row) {
        lines[count++] = {reinterpret_cast<const float*>(job.input) +
                              window.line_offset(run.sample, window.depth.locate(run.layer, layer),
                                                 window.height.locate(run.row, row)),
                          job.weights + (layer * window.height.taps + row) * line_weights};
      }
    }
  }

  struct Seen {
    const float* input;
    const float* weights;
  };

  std::array<Seen, most_lines> lines;
  std::int64_t count = 0;
};

/// The pixels of a run that belong to one phase.
template <std::int64_t taps, std::int64_t stride>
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
    for (std::int64_t pixel = 0; pixel < pixels_; pixel += tile_pixels) {
      std::int64_t paired = 0;

      if constexpr (paired_pixels > 0) {
        paired = channels_ & -(2 * lanes);
        for (std::int64_t first = pixel; first < std::min(pixel + tile_pixels, pixels_);
             first += paired_pixels) {
          convolve_pixels<paired_pixels, 2>(first, {0, paired});
        }
      }
      convolve_pixels<tile_pixels, 1>(pixel, Range::between(paired, channels_));
    }
  }

 private:
  /// Of a tile that is two vectors wide, or 0 if none fits the registers. On AVX2 that is a cache
  /// line, which took a tenth less time with a stride of 2.
  static constexpr std::int64_t paired_pixels = widest_tile(taps) == 2 ? tile_pixels
                                                : taps == 3            ? tile_pixels / 2
                                                                       : 0;

  /// How many of so many neighbours belong to the phase of the first.
  HWY_INLINE std::int64_t in_steps(std::int64_t count) const {
    return spacing_ == 1 ? count : (count + spacing_ - 1) / spacing_;
  }

  template <std::int64_t pixels, std::int64_t vectors>
  HWY_INLINE void convolve_pixels(std::int64_t pixel, Range channels) {
    const SlidingTaps<taps, stride, pixels> sliding(width_, first_column_ + pixel * stride);
    const std::int64_t present = pixels_ - pixel;
    std::int64_t channel = channels.first;

    if (!is_baseline && sliding.is_inside() && present >= pixels) {
      for (; channel + vectors * lanes <= channels.end(); channel += vectors * lanes) {
        convolve_tile<false>(sliding, SumTile<pixels, vectors, Whole>{{}, pixels, spacing_}, pixel,
                             channel);
      }
    }

    using Last = std::conditional_t<vectors == 2, Whole, Part>;
    for (; channel < channels.end(); channel += vectors * lanes) {
      SumTile<pixels, vectors, Last> tile{{}, present, spacing_};
      if constexpr (vectors == 1) {
        tile.last = lanes_between(0, channels.end() - channel);
      }
      convolve_tile<true>(sliding, tile, pixel, channel);
    }
  }

  template <bool is_at_edge, std::int64_t pixels, std::int64_t vectors, class Last>
  HWY_INLINE void convolve_tile(const SlidingTaps<taps, stride, pixels>& sliding,
                                const SumTile<pixels, vectors, Last>& tile, std::int64_t pixel,
                                std::int64_t channel) {
    prefetch<pixels * vectors * lanes * stride>(next_inputs_);
    prefetch<pixels * vectors * lanes>(next_results_);

    Vectors<pixels * vectors> sums;
    tile.fill(sums, 0);

    const FloatReader reader(false, 0);
    const std::int64_t offset = first_offset_ + pixel * stride * width_.step + channel;
    for (const SeenLines::Seen& line : std::span(seen_.lines.data(), seen_.count)) {
      sliding.template add_line<vectors, is_at_edge>(
          sums, width_.step,
          Line<Last, FloatReader>{line.input + offset, reader, tile.last, line.weights + channel,
                                  weight_stride_});
    }

    post_ops_.apply(tile, sums, pixel * spacing_, channel);
    tile.write(sums, output_ + pixel * spacing_ * channels_ + channel, channels_);
  }

  template <std::int64_t floats>
  HWY_INLINE static void prefetch(const float*& next) {
    if (next != nullptr) {
#pragma GCC unroll 32
      for (std::int64_t first = 0; first < floats; first += line_floats) {
        __builtin_prefetch(next + first, 0, 2);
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
  std::int64_t pixels_;

  /// As if only this phase's inputs were there.
  NhwcWindow::Axis width_;
  std::int64_t first_column_ = 0;
  std::int64_t first_offset_ = 0;

  /// Null unless they are prefetched.
  const float* next_inputs_;
  const float* next_results_;
};

template <std::int64_t taps, std::int64_t stride>
HWY_FLATTEN void slide(const NhwcWindow& window, const ChannelwiseRun& job) {
  const SeenLines seen(window, job);
  for (std::int64_t phase = 0; phase < window.width.dilation; ++phase) {
    Phase<taps, stride>(window, job, seen, phase).convolve();
  }
}

ChannelwiseRoutine find_sliding_window_routine(const NhwcWindow& window) {
  const WindowAxis& width = window.width;
  if (window.depth.taps * window.height.taps > most_lines || width.stride > 2 ||
      count_phases(width) != width.dilation) {
    return nullptr;
  }

  switch (width.taps) {
    case 3:
      return width.stride == 1 ? slide<3, 1> : slide<3, 2>;
    case 5:
      return width.stride == 1 ? slide<5, 1> : slide<5, 2>;
    case 7:
      return width.stride == 1 ? slide<7, 1> : slide<7, 2>;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_sliding_window_routine);

ChannelwiseRoutine sliding_window_routine(const NhwcWindow& window) {
  return HWY_DYNAMIC_DISPATCH(find_sliding_window_routine)(window);
}

}  // namespace headrace::cpu::simd
#endif
