#include "cpu/conv/microkernels/depthwise_dots.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/depthwise_dots.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/finisher-inl.h"
#include "cpu/simd/bytes-inl.h"
#include "cpu/simd/dot_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

#if HEADRACE_HAS_DOT_PRODUCT

using Bytes = hn::Repartition<std::uint8_t, Floats>;
using ByteVector = hn::Vec<Bytes>;

constexpr std::int64_t vector_bytes = lanes * word_bytes;

/// A *stack* is the rows whose bytes share a word. A *step* is one stack of one column of taps.
constexpr std::int64_t stack_rows = 4;

/// Enough for 9x9 taps.
constexpr std::int64_t most_steps = 27;

/// The interleaved columns of all stacks, and the sums, that wait in the first-level cache.
constexpr std::int64_t most_columns = 60;
constexpr std::int64_t most_pixels = 56;

/// They share the loads of the weights.
constexpr std::int64_t tile_pixels = 4;

std::int64_t count_stacks(const NhwcWindow& window) {
  return divide_up(window.height.taps, stack_rows);
}

/// The output pixels whose columns fit, in whole tiles.
std::int64_t fitting_pixels(const NhwcWindow& window) {
  const std::int64_t spare = most_columns / count_stacks(window) - window.width.reach() - 1;
  const std::int64_t pixels =
      spare < 0 ? 0 : std::min(spare / window.width.stride + 1, most_pixels);
  return pixels - pixels % tile_pixels;
}

/// Orders a vector's words so that interleaving, which keeps to blocks of 16 bytes, gives whole
/// vectors in the order of their bytes.
HWY_INLINE ByteVector deal_words(ByteVector bytes) {
  if constexpr (lanes == 4) {
    return bytes;
  } else {
    const IntegerVector lane = hn::Iota(Integers(), 0);
    const IntegerVector order =
        hn::ShiftLeft<lanes / 8>(lane & splat_integer(3)) + hn::ShiftRight<2>(lane);
    return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(Integers(), bytes),
                                                     hn::IndicesFromVec(Integers(), order)));
  }
}

/// Stores a word for each of the first `vectors * lanes` bytes of a stack's rows.
template <std::int64_t vectors>
HWY_INLINE void interleave(const ByteVector* rows, float* words) {
  const hn::Repartition<std::uint16_t, Floats> halves;

#pragma GCC unroll 4
  for (std::int64_t vector = 0; vector < vectors; ++vector) {
    const auto pair = [&](const ByteVector* two) HWY_ATTR {
      return hn::BitCast(halves, vector < 2 ? hn::InterleaveLower(Bytes(), two[0], two[1])
                                            : hn::InterleaveUpper(Bytes(), two[0], two[1]));
    };
    const auto fours = vector % 2 == 0 ? hn::InterleaveLower(halves, pair(rows), pair(rows + 2))
                                       : hn::InterleaveUpper(halves, pair(rows), pair(rows + 2));
    store(hn::BitCast(Floats(), fours), words + vector * lanes);
  }
}

/// Convolves up to a panel's channels. It holds copies, because the compiler must assume that a
/// vector store can change anything else.
template <std::int64_t vectors>
class ChannelBand {
 public:
  HWY_INLINE ChannelBand(const NhwcWindow& window, const DepthwiseDots& job, Range channels)
      : window_(window),
        width_(window.width),
        input_(reinterpret_cast<const std::uint8_t*>(job.input) + channels.first),
        channels_(channels.count),
        stacks_(count_stacks(window)),
        flip_(job.is_signed == DotProduct::takes_signed_rows ? 0 : 0x80),
        padding_(static_cast<std::uint8_t>(job.zero_point) ^ flip_) {
    zero_points_.fill(static_cast<std::uint8_t>(job.zero_point));
    pack_weights(job.weights + channels.first, next_multiple(job.channels, lanes));
  }

  HWY_INLINE void convolve(Range pixels, const PostOps& post_ops, const Tile& result) {
    const QuantizationTerms terms{.left_zero_point = DotProduct::takes_signed_rows
                                                         ? static_cast<std::int8_t>(padding_)
                                                         : padding_,
                                  .column_sums = weight_sums_.data()};
    const Finisher finisher({channels_, &terms, post_ops, result});
    const std::int64_t fitting = fitting_pixels(window_);

    // The sums of several short rows are finished together.
    Range held{pixels.first, 0};
    const auto finish = [&]() HWY_ATTR {
      finisher.finish(held, float_tile(sums_.data(), pitch));
      held = {held.end(), 0};
    };

    window_.for_each_run(pixels, [&](const NhwcWindow::Run& run) HWY_ATTR {
      for (std::int64_t done = 0; done < run.columns.count; done += fitting) {
        const std::int64_t count = std::min(fitting, run.columns.count - done);
        if (held.count + count > most_pixels) {
          finish();
        }

        const Range columns{width_.locate(run.columns.first + done, 0), width_.inputs_under(count)};
        for (std::int64_t stack = 0; stack < stacks_; ++stack) {
          interleave_stack(run, stack, columns, &words_[stack * columns.count * pitch]);
        }

        sum_pixels(count, columns.count, finisher, &sums_[held.count * pitch]);
        held.count += count;
      }
    });
    finish();
  }

 private:
  /// The words of a column, of a step's weights, and of a pixel's sums.
  static constexpr std::int64_t pitch = vectors * lanes;

  /// Empty braces would leave NEON's vectors as they are.
  HWY_INLINE static void clear(IntegerVector* some) {
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      some[vector] = splat_integer(0);
    }
  }

  HWY_INLINE void pack_weights(const float* weights, std::int64_t tap_stride) {
    IntegerVectors<vectors> totals;
    clear(totals);
    float* target = weights_.data();

    for (std::int64_t first = 0; first < window_.height.taps; first += stack_rows) {
      for (std::int64_t tap = 0; tap < width_.taps; ++tap, target += pitch) {
        IntegerVectors<vectors> words;
        clear(words);

        for (std::int64_t row = std::min(first + stack_rows, window_.height.taps); row-- > first;) {
          const float* source = weights + (row * width_.taps + tap) * tap_stride;
#pragma GCC unroll 4
          for (std::int64_t vector = 0; vector < vectors; ++vector) {
            const IntegerVector weight = truncate(load(source + vector * lanes));
            words[vector] = hn::ShiftLeft<8>(words[vector]) | (weight & splat_integer(0xff));
            totals[vector] += weight;
          }
        }

        for (std::int64_t vector = 0; vector < vectors; ++vector) {
          store(hn::BitCast(Floats(), words[vector]), target + vector * lanes);
        }
      }
    }

    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      store_elements(totals[vector], &weight_sums_[vector * lanes]);
    }
  }

  /// Up to a vector of bytes past the words is overwritten.
  HWY_INLINE void interleave_stack(const NhwcWindow::Run& run, std::int64_t stack, Range columns,
                                   float* words) const {
    const NhwcWindow::Axis& height = window_.height;
    const Range inside = Range::between(std::clamp<std::int64_t>(0, columns.first, columns.end()),
                                        std::clamp(width_.input, columns.first, columns.end()));

    // A row that is padding, or lies past the last tap, is read from the same bytes each time.
    std::array<const std::uint8_t*, stack_rows> sources;
    std::array<std::int64_t, stack_rows> moves;
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < stack_rows; ++row) {
      const std::int64_t tap = stack * stack_rows + row;
      const std::int64_t y = height.locate(run.row, tap);
      const bool is_read = tap < height.taps && y >= 0 && y < height.input;

      moves[row] = is_read ? -1 : 0;
      sources[row] = is_read ? input_ + run.sample * window_.sample_step + y * height.step +
                                   inside.first * width_.step
                             : zero_points_.data();
    }

    const ByteVector flip = hn::Set(Bytes(), flip_);
    float* target = words + (inside.first - columns.first) * pitch;

    const auto interleave_next = [&]<std::int64_t stored>(std::int64_t count,
                                                          std::int64_t step) HWY_ATTR {
      ByteVector rows[stack_rows];  // NOLINT(modernize-avoid-c-arrays): as for `Vectors`
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < stack_rows; ++row) {
        rows[row] = deal_words(load_first_bytes(sources[row], count) ^ flip);
        sources[row] += step & moves[row];
      }
      interleave<stored>(rows, target);
      target += stored * lanes;
    };

    // Where few channels lie side by side with the next pixel's, they share a vector.
    if (const std::int64_t step = width_.step; step == pitch && channels_ == pitch) {
      for (std::int64_t rest = inside.count * pitch; rest > 0; rest -= vector_bytes) {
        interleave_next.template operator()<4>(rest, vector_bytes);
      }
    } else {
      for (std::int64_t rest = inside.count, count = channels_; rest > 0; --rest) {
        interleave_next.template operator()<vectors>(count, step);
      }
    }

    const ByteVector padding = hn::Set(Bytes(), padding_);
    const auto pad = [&](std::int64_t first, std::int64_t end) HWY_ATTR {
      for (; first < end; ++first) {
        for (std::int64_t vector = 0; vector < vectors; ++vector) {
          store(hn::BitCast(Floats(), padding), words + first * pitch + vector * lanes);
        }
      }
    };
    pad(0, inside.first - columns.first);
    pad(inside.end() - columns.first, columns.count);
  }

  /// In whole tiles, whose last pixels may be made of anything.
  HWY_INLINE void sum_pixels(std::int64_t count, std::int64_t columns, const Finisher& finisher,
                             float* target) const {
    const std::int64_t pixel_stride = width_.stride * pitch;
    const std::int64_t tap_stride = width_.dilation * pitch;
    const std::int64_t taps = width_.taps;
    const std::int64_t stacks = stacks_;

    for (std::int64_t first = 0; first < count; first += tile_pixels) {
      Vectors<tile_pixels * vectors> sums;
      finisher.begin<tile_pixels, vectors>(sums);
      const float* weights = weights_.data();

      for (std::int64_t stack = 0; stack < stacks; ++stack) {
        const float* seen = &words_[stack * columns * pitch + first * pixel_stride];

        for (std::int64_t tap = 0; tap < taps; ++tap, seen += tap_stride, weights += pitch) {
          add_step(sums, seen, pixel_stride, weights);
        }
      }
      SumTile<tile_pixels, vectors>::set_aside(sums, target + first * pitch);
    }
  }

  HWY_INLINE static void add_step(Vector* sums, const float* seen, std::int64_t pixel_stride,
                                  const float* words) {
    Vectors<vectors> weights;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      weights[vector] = load(words + vector * lanes);
    }

#pragma GCC unroll 4
    for (std::int64_t pixel = 0; pixel < tile_pixels; ++pixel, seen += pixel_stride) {
      keep_in_register(seen);
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        Vector& sum = sums[pixel * vectors + vector];
        sum = DotProduct::add(sum, load(seen + vector * lanes), weights[vector]);
      }
    }
  }

  alignas(cache_line_bytes) std::array<float, most_steps * pitch> weights_;
  alignas(cache_line_bytes) std::array<float, most_columns * pitch + vector_bytes> words_;
  alignas(cache_line_bytes) std::array<float, (most_pixels + tile_pixels) * pitch> sums_;
  PerColumn<std::int32_t> weight_sums_;
  std::array<std::uint8_t, vector_bytes> zero_points_;

  const NhwcWindow& window_;
  NhwcWindow::Axis width_;
  const std::uint8_t* input_;
  std::int64_t channels_;
  std::int64_t stacks_;

  /// What gives a byte the instruction's type, and the zero point in that.
  std::uint8_t flip_;
  std::uint8_t padding_;
};

template <std::int64_t vectors>
HWY_NOINLINE HWY_FLATTEN void convolve_band(const NhwcWindow& window, const DepthwiseDots& job,
                                            Range channels) {
  if constexpr (vectors > 1) {
    if (channels.count <= (vectors - 1) * lanes) {
      convolve_band<vectors - 1>(window, job, channels);
      return;
    }
  }

  ChannelBand<vectors> band(window, job, channels);
  band.convolve(job.pixels, job.post_ops.from(0, channels.first),
                job.result.from(0, channels.first));
}

void convolve(const NhwcWindow& window, const DepthwiseDots& job) {
  for (std::int64_t first = 0; first < job.channels; first += panel_columns) {
    convolve_band<tile_vectors>(window, job,
                                {first, std::min(panel_columns, job.channels - first)});
  }
}

DepthwiseDotsRoutine find_depthwise_dots_routine(const NhwcWindow& window) {
  const bool is_plane = window.depth.input == 1 && window.depth.output == 1 &&
                        window.depth.taps == 1 && window.depth.padding_before == 0;
  const bool fits = window.height.taps > 1 &&
                    count_stacks(window) * window.width.taps <= most_steps &&
                    fitting_pixels(window) > 0;
  return DotProduct::is_available() && is_plane && fits ? convolve : nullptr;
}

#else

DepthwiseDotsRoutine find_depthwise_dots_routine(const NhwcWindow& /*window*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_depthwise_dots_routine);

DepthwiseDotsRoutine depthwise_dots_routine(const NhwcWindow& window) {
  return HWY_DYNAMIC_DISPATCH(find_depthwise_dots_routine)(window);
}

}  // namespace headrace::cpu::simd
#endif
