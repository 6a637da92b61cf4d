#include "cpu/simd/channelwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// A tile is one or two vectors of channels for this many neighbouring pixels: enough chains to
/// keep the multiply-add units busy, and few enough for 16 registers.
constexpr std::int64_t tile_pixels = 8;

/// A second vector shares the counting of the first, which takes more instructions than its sums.
constexpr std::int64_t widest_tile(std::int64_t weights_per_vector) {
  return 2 * (tile_pixels + weights_per_vector + 1) <= vector_registers - 2 ? 2 : 1;
}

/// What one row of the input gives to a tile.
template <class Count>
struct Line {
  /// Under the first tap of the tile's first pixel. It may lie outside the row.
  const float* source;
  Count part;

  const float* weights;
  std::int64_t weight_stride;
};

/// For any window.
template <Combination combination>
class EachTap {
 public:
  static constexpr float identity = combination == Combination::maximum ? -infinity : 0;
  static constexpr std::int64_t most_vectors = widest_tile(1);

  HWY_INLINE EachTap(const PixelWindow::Axis& /*width*/, std::int64_t column) : column_(column) {}

  template <std::int64_t vectors, class Count>
  HWY_INLINE void add(Vector* sums, const PixelWindow::Axis& width, const Line<Count>& line) const {
    for (std::int64_t tap = 0; tap < width.taps; ++tap) {
      Vectors<vectors> weights;
#pragma GCC unroll 2
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        weights[vector] = combination == Combination::weighted_sum
                              ? load(line.weights + tap * line.weight_stride + vector * lanes)
                              : splat(0);
      }

      const float* source = line.source + tap * width.dilation * width.step;
      std::int64_t column = column_ + tap * width.dilation;

#pragma GCC unroll 8
      for (std::int64_t pixel = 0; pixel < tile_pixels; ++pixel) {
        keep_in_register(source);
        keep_in_register(column);
        if (HWY_LIKELY(static_cast<std::uint64_t>(column) <
                       static_cast<std::uint64_t>(width.input))) {
#pragma GCC unroll 2
          for (std::int64_t vector = 0; vector < vectors; ++vector) {
            Vector& sum = sums[pixel * vectors + vector];
            sum = combined(sum, in_register(load(source + vector * lanes, line.part)),
                           weights[vector]);
          }
        }
        source += width.stride * width.step;
        column += width.stride;
      }
    }
  }

 private:
  HWY_INLINE static Vector combined(Vector sum, Vector seen, Vector weight) {
    if constexpr (combination == Combination::weighted_sum) {
      return hn::MulAdd(weight, seen, sum);
    }
    return combination == Combination::sum ? sum + seen : maximum(sum, seen);
  }

  std::int64_t column_;
};

/// For a weighted sum of neighbouring taps. Each input is loaded once, for all pixels that see it.
template <std::int64_t taps, std::int64_t stride>
class SlidingTaps {
 public:
  static constexpr float identity = 0;
  static constexpr std::int64_t most_vectors = widest_tile(taps);

  HWY_INLINE SlidingTaps(const PixelWindow::Axis& width, std::int64_t column)
      : inside_((~0U << std::clamp<std::int64_t>(-column, 0, seen_pixels)) &
                ~(~0U << std::clamp<std::int64_t>(width.input - column, 0, seen_pixels))) {}

  template <std::int64_t vectors, class Count>
  HWY_INLINE void add(Vector* sums, const PixelWindow::Axis& width, const Line<Count>& line) const {
    if (std::is_same_v<Count, Whole> && inside_ == (1U << seen_pixels) - 1) {
      add_inside<vectors, false>(sums, width, line);
    } else {
      add_inside<vectors, true>(sums, width, line);
    }
  }

 private:
  static constexpr std::int64_t seen_pixels = (tile_pixels - 1) * stride + taps;

  template <std::int64_t vectors, bool is_at_edge, class Count>
  HWY_INLINE void add_inside(Vector* sums, const PixelWindow::Axis& width,
                             const Line<Count>& line) const {
    Vectors<taps * vectors> weights;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < taps * vectors; ++index) {
      weights[index] =
          load(line.weights + index / vectors * line.weight_stride + index % vectors * lanes);
    }

    const float* source = line.source;
    std::uint32_t inside = inside_;

#pragma GCC unroll 24
    for (std::int64_t place = 0; place < seen_pixels; ++place, source += width.step) {
      keep_in_register(source);
      keep_in_register(inside);
      if (is_at_edge && HWY_UNLIKELY((inside >> place & 1U) == 0)) {
        continue;
      }

#pragma GCC unroll 2
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        const Vector seen = in_register(load(source + vector * lanes, line.part));
#pragma GCC unroll 8
        for (std::int64_t tap = 0; tap < taps; ++tap) {
          const std::int64_t pixel = (place - tap) / stride;
          if (place >= tap && (place - tap) % stride == 0 && pixel < tile_pixels) {
            Vector& sum = sums[pixel * vectors + vector];
            sum = accumulate(sum, weights[tap * vectors + vector], seen);
          }
        }
      }
    }
  }

  /// A bit for each of the pixels that the tile sees.
  std::uint32_t inside_;
};

template <class Taps>
void combine_run(const PixelWindow& window, const ChannelwiseRun& job) {
  // Copies, because the compiler must assume that a vector store can change anything else.
  const PixelWindow::Axis width = window.width;
  const PixelWindow::Run run = job.run;
  const std::int64_t channels = job.channels;

  const Range layers = taps_inside(window.depth, run.layer);
  const Range rows = taps_inside(window.height, run.row);
  const std::int64_t layer_step = window.depth.dilation * window.depth.step;
  const std::int64_t row_step = window.height.dilation * window.height.step;
  const float* first_line = job.input + run.sample * window.sample_step +
                            window.depth.locate(run.layer, layers.first) * window.depth.step +
                            window.height.locate(run.row, rows.first) * window.height.step;

  const std::int64_t weight_stride = job.weights == nullptr ? 0 : next_multiple(channels, lanes);
  const std::int64_t row_weights = width.taps * weight_stride;
  const std::int64_t layer_weights = window.height.taps * row_weights;
  const float* first_weights =
      job.weights + layers.first * layer_weights + rows.first * row_weights;

  Prefetcher upcoming{
      job.upcoming, job.upcoming == nullptr ? 0 : tile_pixels * width.stride * lanes * float_bytes};

  for (std::int64_t done = 0; done < run.columns.count; done += tile_pixels) {
    const std::int64_t column = width.locate(run.columns.first + done, 0);
    const std::int64_t present = run.columns.count - done;
    const Taps taps(width, column);

    const auto combine_tile = [&]<std::int64_t vectors, class Count>(
                                  const SumTile<tile_pixels, vectors, Count>& tile,
                                  std::int64_t channel) HWY_ATTR {
      for (std::int64_t vector = 0; std::is_same_v<Count, Whole> && vector < vectors; ++vector) {
        upcoming.pass_round();
      }

      Vectors<tile_pixels * vectors> sums;
      tile.fill(sums, Taps::identity);

      for (std::int64_t layer = 0; layer < layers.count; ++layer) {
        Line<Count> line{
            .source = first_line + layer * layer_step + column * width.step + channel,
            .part = tile.last,
            .weights = first_weights + layer * layer_weights + (weight_stride == 0 ? 0 : channel),
            .weight_stride = weight_stride};

        for (std::int64_t row = 0; row < rows.count; ++row) {
          taps.template add<vectors>(sums, width, line);
          line.source += row_step;
          line.weights += row_weights;
        }
      }

      tile.finish(sums, job.finish.from(run.pixel + done, channel));
      tile.write(sums, job.output + (run.pixel + done) * channels + channel, channels);
    };

    std::int64_t paired = 0;
    if constexpr (Taps::most_vectors == 2) {
      for (; paired + 2 * lanes <= channels; paired += 2 * lanes) {
        combine_tile(SumTile<tile_pixels, 2, Whole>{{}, present}, paired);
      }
    }
    for_each_part(channels - paired, [&]<class Count>(std::int64_t channel, Count part) HWY_ATTR {
      combine_tile(SumTile<tile_pixels, 1, Count>{part, present}, paired + channel);
    });
  }
}

template <std::int64_t taps>
ChannelwiseRoutine sliding(std::int64_t stride) {
  return stride == 1 ? combine_run<SlidingTaps<taps, 1>> : combine_run<SlidingTaps<taps, 2>>;
}

ChannelwiseRoutine find_channelwise_routine(Combination combination, const WindowAxis& width) {
  if (combination == Combination::sum) {
    return combine_run<EachTap<Combination::sum>>;
  }
  if (combination == Combination::maximum) {
    return combine_run<EachTap<Combination::maximum>>;
  }

  switch (width.dilation == 1 && width.stride <= 2 ? width.taps : 0) {
    case 3:
      return sliding<3>(width.stride);
    case 5:
      return sliding<5>(width.stride);
    case 7:
      return sliding<7>(width.stride);
    default:
      return combine_run<EachTap<Combination::weighted_sum>>;
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_channelwise_routine);

ChannelwiseRoutine channelwise_routine(Combination combination, const WindowAxis& width) {
  return HWY_DYNAMIC_DISPATCH(find_channelwise_routine)(combination, width);
}

}  // namespace headrace::cpu::simd
#endif
