// How one line of the input adds to a tile of a window that keeps channels apart.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_LINE_TAPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_LINE_TAPS_INL_H
#undef HEADRACE_CPU_SIMD_LINE_TAPS_INL_H
#else
#define HEADRACE_CPU_SIMD_LINE_TAPS_INL_H
#endif

#include "cpu/conv/microkernels/channelwise.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// A tile is one or two vectors of channels for this many neighbouring pixels: enough chains to
/// keep the multiply-add units busy, and few enough for 16 registers.
inline constexpr std::int64_t tile_pixels = 8;

/// How far ahead the result is prefetched. Tiles write a pixel's lines out of order, which the
/// processor does not foresee: on Zen 4 this saved a third of the time of a 5 MB layer.
inline constexpr std::int64_t result_lead_floats = 1 << 10;

/// A second vector shares the counting of the first, which takes more instructions than its sums.
constexpr std::int64_t widest_tile(std::int64_t weights_per_vector) {
  return 2 * (tile_pixels + weights_per_vector + 1) <= vector_registers - 2 ? 2 : 1;
}

/// Gives each lane one channel of its group.
struct Spread {
  Part part;
  hn::Vec<Integers> places;
};

/// The same for a group that fills the vector, so that loading is all that it takes.
struct Broadcast {};

/// As `ByteReader`, for floats.
struct FloatReader {
  using Element = float;

  HWY_INLINE FloatReader(bool /*is_signed*/, int /*zero_point*/) {}

  template <class Count>
  HWY_INLINE static Vector read(const float* source, Count part) {
    return load(source, part);
  }
};

/// What one row of the input gives to a tile.
template <class Count, class Reader>
struct Line {
  /// Under the first tap of the tile's first pixel. It may lie outside the row.
  const typename Reader::Element* source;
  const Reader& reader;
  Count part;

  const float* weights;
  std::int64_t weight_stride;

  HWY_INLINE Vector read(const typename Reader::Element* pixel) const {
    if constexpr (std::is_same_v<Count, Spread>) {
      return hn::TableLookupLanes(reader.read(pixel, part.part),
                                  hn::IndicesFromVec(Floats(), part.places));
    } else if constexpr (std::is_same_v<Count, Broadcast>) {
      return splat(*pixel);
    } else {
      return reader.read(pixel, part);
    }
  }
};

/// For any window.
template <Combination combination>
class EachTap {
 public:
  static constexpr float identity = combination == Combination::maximum ? -infinity : 0;
  static constexpr std::int64_t most_vectors = widest_tile(1);

  /// What a tile holds for each of its sums. All but the sums themselves begin as zero.
  static constexpr std::int64_t vectors_per_sum = 1;

  HWY_INLINE EachTap(const NhwcWindow::Axis& width, std::int64_t column)
      : column_(column), end_tap_(width.taps) {
    // A window may be far wider than the input.
    if (HWY_UNLIKELY(width.taps > width.input)) {
      const std::int64_t last_column = column + (tile_pixels - 1) * width.stride;
      first_tap_ = std::max<std::int64_t>(-last_column / width.dilation, 0);
      end_tap_ = std::min((width.input - column) / width.dilation + 1, width.taps);
    }
  }

  template <std::int64_t vectors, class Count, class Reader>
  HWY_INLINE void add(Vector* sums, const NhwcWindow::Axis& width,
                      const Line<Count, Reader>& line) const {
    add_some<vectors>(sums, width, line, near_taps());
  }

  /// Those that may lie in the input for any of the tile's pixels.
  HWY_INLINE Range near_taps() const { return Range::between(first_tap_, end_tap_); }

  template <std::int64_t vectors, class Count, class Reader>
  HWY_INLINE void add_some(Vector* sums, const NhwcWindow::Axis& width,
                           const Line<Count, Reader>& line, Range taps) const {
    for (std::int64_t tap = taps.first; tap < taps.end(); ++tap) {
      Vectors<vectors> weights;
#pragma GCC unroll 2
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        weights[vector] = combination == Combination::weighted_sum
                              ? load(line.weights + tap * line.weight_stride + vector * lanes)
                              : splat(0);
      }

      const auto* source = line.source + tap * width.dilation * width.step;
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
            sum = combined(sum, in_register(line.read(source + vector * lanes)), weights[vector]);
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
  std::int64_t first_tap_ = 0;
  std::int64_t end_tap_;
};

/// For a sum of so many taps that its rounding would add up. They are summed in blocks, and Kahan's
/// method adds those: after its sums, a tile holds what each has lost so far.
template <Combination combination>
class CompensatedTaps {
 public:
  static constexpr float identity = 0;
  static constexpr std::int64_t most_vectors = 1;
  static constexpr std::int64_t vectors_per_sum = 2;

  HWY_INLINE CompensatedTaps(const NhwcWindow::Axis& width, std::int64_t column)
      : plain_(width, column) {}

  template <std::int64_t vectors, class Count, class Reader>
  HWY_INLINE void add(Vector* sums, const NhwcWindow::Axis& width,
                      const Line<Count, Reader>& line) const {
    constexpr std::int64_t block_taps = 64;
    Vector* lost = sums + tile_pixels;
    const Range taps = plain_.near_taps();

    for (std::int64_t tap = taps.first; tap < taps.end(); tap += block_taps) {
      plain_.template add_some<vectors>(lost, width, line,
                                        {tap, std::min(block_taps, taps.end() - tap)});

#pragma GCC unroll 8
      for (std::int64_t pixel = 0; pixel < tile_pixels; ++pixel) {
        const Vector total = sums[pixel] + lost[pixel];
        lost[pixel] = hn::IfThenElseZero(hn::Abs(total) < splat(infinity),
                                         lost[pixel] - (total - sums[pixel]));
        sums[pixel] = total;
      }
    }
  }

 private:
  EachTap<combination> plain_;
};

/// For a weighted sum of neighbouring taps. Each input is loaded once, for all pixels that see it.
template <std::int64_t taps, std::int64_t stride, std::int64_t pixels = tile_pixels>
class SlidingTaps {
 public:
  static constexpr float identity = 0;
  static constexpr std::int64_t most_vectors = widest_tile(taps);
  static constexpr std::int64_t vectors_per_sum = 1;

  HWY_INLINE SlidingTaps(const NhwcWindow::Axis& width, std::int64_t column)
      : inside_((~0U << std::clamp<std::int64_t>(-column, 0, seen_pixels)) &
                ~(~0U << std::clamp<std::int64_t>(width.input - column, 0, seen_pixels))) {}

  template <std::int64_t vectors, class Count, class Reader>
  HWY_INLINE void add(Vector* sums, const NhwcWindow::Axis& width,
                      const Line<Count, Reader>& line) const {
    if (!std::is_same_v<Count, Part> && is_inside()) {
      add_line<vectors, false>(sums, width.step, line);
    } else {
      add_line<vectors, true>(sums, width.step, line);
    }
  }

  /// Whether all taps of all pixels lie in the input's row.
  HWY_INLINE bool is_inside() const { return inside_ == (1U << seen_pixels) - 1; }

  /// The line may serve two tiles that lie above each other. The second's sums follow the first's,
  /// and its weights lie `next_weights` further.
  template <std::int64_t vectors, bool is_at_edge, std::int64_t rows = 1, class Count, class Reader>
  HWY_INLINE void add_line(Vector* sums, std::int64_t step, const Line<Count, Reader>& line,
                           std::int64_t next_weights = 0) const {
    Vectors<rows * taps * vectors> weights;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < rows * taps * vectors; ++index) {
      weights[index] = load(line.weights + index / vectors / taps * next_weights +
                            index / vectors % taps * line.weight_stride + index % vectors * lanes);
    }

    const auto* source = line.source;
    std::uint32_t inside = inside_;

#pragma GCC unroll 24
    for (std::int64_t place = 0; place < seen_pixels; ++place, source += step) {
      keep_in_register(source);
      if constexpr (is_at_edge) {
        keep_in_register(inside);
      }
      if (is_at_edge && HWY_UNLIKELY((inside >> place & 1U) == 0)) {
        continue;
      }

#pragma GCC unroll 2
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        const Vector seen = in_register(line.read(source + vector * lanes));
#pragma GCC unroll 16
        for (std::int64_t index = 0; index < rows * taps; ++index) {
          const std::int64_t tap = index % taps;
          const std::int64_t pixel = (place - tap) / stride;
          if (place >= tap && (place - tap) % stride == 0 && pixel < pixels) {
            Vector& sum = sums[(index / taps * pixels + pixel) * vectors + vector];
            sum = accumulate(sum, weights[index * vectors + vector], seen);
          }
        }
      }
    }
  }

 private:
  static constexpr std::int64_t seen_pixels = (pixels - 1) * stride + taps;

  /// A bit for each of the pixels that the tile sees.
  std::uint32_t inside_;
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
