#include "cpu/conv/microkernels/channelwise.h"

#include <bit>

#include "cpu/conv/microkernels/sliding_window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/conv/microkernels/line_taps-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The tiles of one run. It holds copies, because the compiler must assume that a vector store can
/// change anything else.
template <class Reader>
class RunOfTiles {
 public:
  HWY_INLINE RunOfTiles(const NhwcWindow& window, const ChannelwiseRun& job)
      : reader_(job.is_signed, job.zero_point),
        job_(job),
        width_(window.width),
        run_(job.run),
        channels_(job.channels),
        layers_(taps_inside(window.depth, run_.layer)),
        rows_(taps_inside(window.height, run_.row)),
        layer_step_(window.depth.dilation * window.depth.step),
        row_step_(window.height.dilation * window.height.step),
        input_(reinterpret_cast<const Element*>(job.input)),
        first_line_(window.line_offset(run_.sample, window.depth.locate(run_.layer, layers_.first),
                                       window.height.locate(run_.row, rows_.first))),
        ring_size_(window.ring_rows == 0 ? std::numeric_limits<std::int64_t>::max()
                                         : window.ring_rows * window.height.step),
        tap_weights_(job.weights == nullptr ? 0
                                            : job.group.channels * next_multiple(channels_, lanes)),
        row_weights_(width_.taps * tap_weights_),
        layer_weights_(window.height.taps * row_weights_),
        first_weights_(job.weights + layers_.first * layer_weights_ + rows_.first * row_weights_) {}

  /// For groups of one.
  template <class Taps>
  HWY_INLINE void combine_channels() const {
    constexpr std::int64_t round_bytes = tile_pixels * lanes * float_bytes;
    Prefetcher inputs{job_.upcoming, job_.upcoming == nullptr ? 0 : round_bytes * width_.stride};
    Prefetcher results{reinterpret_cast<const std::byte*>(job_.output + result_lead_floats),
                       job_.prefetches_output ? round_bytes : 0};

    for (std::int64_t done = 0; done < run_.columns.count; done += tile_pixels) {
      const std::int64_t column = width_.locate(run_.columns.first + done, 0);
      const std::int64_t present = run_.columns.count - done;
      const Taps taps(width_, column);

      const auto combine_tile = [&]<std::int64_t vectors, class Count>(
                                    const SumTile<tile_pixels, vectors, Count>& tile,
                                    std::int64_t channel) HWY_ATTR {
        for (std::int64_t vector = 0; std::is_same_v<Count, Whole> && vector < vectors; ++vector) {
          inputs.pass_round();
          results.pass_round();
        }

        Vectors<Taps::vectors_per_sum * tile_pixels * vectors> sums;
        begin<Taps>(tile, sums);
        for_each_line(column * width_.step + channel, tile.last, tap_weights_ == 0 ? 0 : channel,
                      [&](const Line<Count, Reader>& line)
                          HWY_ATTR { taps.template add<vectors>(sums, width_, line); });
        write(tile, sums, done, channel);
      };

      std::int64_t paired = 0;
      if constexpr (Taps::most_vectors == 2) {
        for (; paired + 2 * lanes <= channels_; paired += 2 * lanes) {
          combine_tile(SumTile<tile_pixels, 2, Whole>{{}, present}, paired);
        }
      }
      for_each_part(channels_ - paired,
                    [&]<class Count>(std::int64_t channel, Count part) HWY_ATTR {
                      combine_tile(SumTile<tile_pixels, 1, Count>{part, present}, paired + channel);
                    });
    }
  }

  /// For larger groups. A line's pixels are read once for each channel of a group.
  template <class Taps, class Count>
  HWY_INLINE void combine_groups() const {
    const Group group = job_.group;
    const std::int64_t input_channels = channels_ / group.filters * group.channels;
    const std::int64_t vector_inputs = lanes / group.filters * group.channels;
    const std::int64_t channel_weights = next_multiple(channels_, lanes);

    const int group_bits = std::countr_zero(static_cast<std::uint64_t>(group.filters));
    const auto first_places =
        hn::Mul(hn::ShiftRightSame(hn::Iota(Integers(), 0), group_bits),
                hn::Set(Integers(), static_cast<std::int32_t>(group.channels)));

    for (std::int64_t done = 0; done < run_.columns.count; done += tile_pixels) {
      const std::int64_t column = width_.locate(run_.columns.first + done, 0);
      const Taps taps(width_, column);

      for (std::int64_t filter = 0, input = 0; filter < channels_;
           filter += lanes, input += vector_inputs) {
        const SumTile<tile_pixels, 1> tile{lanes_between(0, channels_ - filter),
                                           run_.columns.count - done};
        Vectors<Taps::vectors_per_sum * tile_pixels> sums;
        begin<Taps>(tile, sums);

        Count part{};
        if constexpr (std::is_same_v<Count, Spread>) {
          part = {lanes_between(0, input_channels - input), first_places};
        }

        for_each_line(column * width_.step + input, part, filter,
                      [&](Line<Count, Reader> line) HWY_ATTR {
                        for (std::int64_t channel = 0; channel < group.channels; ++channel) {
                          taps.template add<1>(sums, width_, line);
                          line.weights += channel_weights;

                          if constexpr (std::is_same_v<Count, Spread>) {
                            line.part.places = line.part.places + hn::Set(Integers(), 1);
                          } else {
                            ++line.source;
                          }
                        }
                      });
        write(tile, sums, done, filter);
      }
    }
  }

 private:
  using Element = typename Reader::Element;

  template <class Taps, std::int64_t vectors, class Count>
  HWY_INLINE static void begin(const SumTile<tile_pixels, vectors, Count>& tile, Vector* sums) {
    tile.fill(sums, Taps::identity);
    for (std::int64_t part = 1; part < Taps::vectors_per_sum; ++part) {
      tile.fill(sums + part * tile_pixels * vectors, 0);
    }
  }

  template <class Count, class Visitor>
  HWY_INLINE void for_each_line(std::int64_t input_offset, const Count& part,
                                std::int64_t weight_offset, const Visitor& visit) const {
    for (std::int64_t layer = 0; layer < layers_.count; ++layer) {
      std::int64_t offset = first_line_ + layer * layer_step_;
      Line<Count, Reader> line{.reader = reader_,
                               .part = part,
                               .weights = first_weights_ + layer * layer_weights_ + weight_offset,
                               .weight_stride = tap_weights_};

      for (std::int64_t row = 0; row < rows_.count; ++row) {
        line.source = input_ + offset + input_offset;
        visit(line);

        offset += row_step_;
        offset -= offset >= ring_size_ ? ring_size_ : 0;
        line.weights += row_weights_;
      }
    }
  }

  template <class Tile>
  HWY_INLINE void write(const Tile& tile, Vector* sums, std::int64_t done,
                        std::int64_t channel) const {
    if constexpr (std::is_same_v<Element, float>) {
      tile.apply(sums, job_.post_ops.from(run_.pixel + done, channel));
    } else if (job_.weights != nullptr) {
      tile.for_each(sums, [](Vector& sum, std::int64_t /*index*/)
                              HWY_ATTR { sum = hn::BitCast(Floats(), truncate(sum)); });
    }
    tile.write(sums, job_.output + done * channels_ + channel, channels_);
  }

  Reader reader_;
  const ChannelwiseRun& job_;
  NhwcWindow::Axis width_;
  NhwcWindow::Run run_;
  std::int64_t channels_;

  /// The taps that lie in the input.
  Range layers_;
  Range rows_;

  std::int64_t layer_step_;
  std::int64_t row_step_;
  const Element* input_;
  std::int64_t first_line_;
  std::int64_t ring_size_;

  std::int64_t tap_weights_;
  std::int64_t row_weights_;
  std::int64_t layer_weights_;
  const float* first_weights_;
};

template <class Taps, class Reader = FloatReader>
HWY_FLATTEN void combine_channels(const NhwcWindow& window, const ChannelwiseRun& job) {
  RunOfTiles<Reader>(window, job).template combine_channels<Taps>();
}

template <class Taps, class Reader = FloatReader, class Count = Spread>
HWY_FLATTEN void combine_groups(const NhwcWindow& window, const ChannelwiseRun& job) {
  RunOfTiles<Reader>(window, job).template combine_groups<Taps, Count>();
}

template <std::int64_t taps>
ChannelwiseRoutine sliding_over_bytes(std::int64_t stride) {
  return stride == 1 ? combine_channels<SlidingTaps<taps, 1>, ByteReader>
                     : combine_channels<SlidingTaps<taps, 2>, ByteReader>;
}

/// The taps along the width if they can slide, and else 0.
std::int64_t count_sliding_taps(const WindowAxis& width) {
  return width.dilation == 1 && width.stride <= 2 ? width.taps : 0;
}

ChannelwiseRoutine routine_for_bytes(const WindowAxis& width, const Group& group) {
  using AnyTaps = EachTap<Combination::weighted_sum>;
  if (group.filters > 1) {
    return combine_groups<AnyTaps, ByteReader>;
  }

  const std::int64_t taps = count_sliding_taps(width);
  if (taps == 3) {
    return sliding_over_bytes<3>(width.stride);
  }
  return taps == 5 ? sliding_over_bytes<5>(width.stride) : combine_channels<AnyTaps, ByteReader>;
}

ChannelwiseRoutine find_channelwise_routine(Combination combination, const NhwcWindow& window,
                                            const Group& group) {
  // As in a block of a product's depth. A sum of as many equal terms is within 1e-5.
  constexpr std::int64_t most_plain_taps = 512;
  const bool is_long = window.taps() > most_plain_taps;

  if (window.element_bytes == 1) {
    if (combination == Combination::sum) {
      return is_long ? combine_channels<CompensatedTaps<Combination::sum>, ByteReader>
                     : combine_channels<EachTap<Combination::sum>, ByteReader>;
    }
    return routine_for_bytes(window.width, group);
  }
  if (combination == Combination::sum) {
    return is_long ? combine_channels<CompensatedTaps<Combination::sum>>
                   : combine_channels<EachTap<Combination::sum>>;
  }
  if (combination == Combination::maximum) {
    return combine_channels<EachTap<Combination::maximum>>;
  }
  if (is_long) {
    return group.filters > 1 ? combine_groups<CompensatedTaps<Combination::weighted_sum>>
                             : combine_channels<CompensatedTaps<Combination::weighted_sum>>;
  }

  const WindowAxis& width = window.width;
  if (!is_baseline && group.filters == lanes && count_sliding_taps(width) == 3) {
    return width.stride == 1 ? combine_groups<SlidingTaps<3, 1>, FloatReader, Broadcast>
                             : combine_groups<SlidingTaps<3, 2>, FloatReader, Broadcast>;
  }
  if (group.filters > 1 && count_sliding_taps(width) == 3) {
    return width.stride == 1 ? combine_groups<SlidingTaps<3, 1>>
                             : combine_groups<SlidingTaps<3, 2>>;
  }
  return group.filters > 1 ? combine_groups<EachTap<Combination::weighted_sum>>
                           : combine_channels<EachTap<Combination::weighted_sum>>;
}

void add_weighted_rows(Extent extent, const ConstTile& rows, const float* weights,
                       const Tile& sums) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* source = rows.row<float>(row);
    auto* target = sums.row<float>(row);

    for_each_part(extent.columns, [&](std::int64_t first, auto part) HWY_ATTR {
      store(hn::MulAdd(load(source + first, part), load(weights + first, part),
                       load(target + first, part)),
            target + first, part);
    });
  }
}

WeightedRowsRoutine find_weighted_rows_routine() {
  return add_weighted_rows;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_channelwise_routine);
HWY_EXPORT(find_weighted_rows_routine);

ChannelwiseRoutines channelwise_routines(Combination combination, const NhwcWindow& window,
                                         const Group& group) {
  const bool is_depthwise =
      combination == Combination::weighted_sum && group.filters == 1 && window.element_bytes > 1;
  const ChannelwiseRoutines sliding =
      is_depthwise ? sliding_window_routines(window) : ChannelwiseRoutines();

  if (sliding.one_row != nullptr) {
    return sliding;
  }
  return {HWY_DYNAMIC_DISPATCH(find_channelwise_routine)(combination, window, group)};
}

WeightedRowsRoutine weighted_rows_routine() {
  return HWY_DYNAMIC_DISPATCH(find_weighted_rows_routine)();
}

}  // namespace headrace::cpu::simd
#endif
