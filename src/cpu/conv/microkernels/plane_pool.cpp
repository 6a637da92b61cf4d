#include "cpu/conv/microkernels/plane_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/plane_pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The rows of the output that are pooled side by side, so that their chains overlap.
constexpr std::int64_t band_rows = 8;

/// What those see.
struct Band {
  HWY_INLINE Band(const NhwcWindow& window, Pooling pooling, const float* input, Range rows) {
    const NhwcWindow::Axis height = window.height;
    std::int64_t sample = rows.first / height.output;
    std::int64_t row = rows.first % height.output;

    for (std::int64_t index = 0; index < band_rows; ++index) {
      const float* plane = input + sample * window.sample_step;
      for (std::int64_t tap = 0; tap < height.taps; ++tap) {
        const std::int64_t y = height.locate(row, tap);
        const bool is_seen = index < rows.count && y >= 0 && y < height.input;
        lines[tap][index] = is_seen ? plane + y * height.step : nullptr;
      }
      counts[index] = static_cast<float>(counted_taps(pooling, height, row));

      if (++row == height.output) {
        row = 0;
        ++sample;
      }
    }
  }

  /// For each tap of the height and each row. Null in the padding.
  std::array<std::array<const float*, band_rows>, most_plane_taps> lines;
  std::array<float, band_rows> counts;
};

/// `count` may be any number.
HWY_INLINE hn::Mask<Floats> first_lanes(std::int64_t count) {
  return hn::FirstN(Floats(), std::clamp<std::int64_t>(count, 0, lanes));
}

/// Reads a vector of any line, at one column.
class InnerLanes {
 public:
  HWY_INLINE InnerLanes(std::int64_t column, std::int64_t /*width*/, float /*padding*/)
      : column_(column) {}

  HWY_INLINE Vector read(const float* line) const { return load(line + column_); }

 private:
  std::int64_t column_;
};

/// The same where some lanes lie in the padding.
class EdgeLanes {
 public:
  HWY_INLINE EdgeLanes(std::int64_t column, std::int64_t width, float padding)
      : column_(column),
        part_(lanes_between(-column, width - column)),
        padding_(hn::IfThenZeroElse(hn::AndNot(first_lanes(-column), first_lanes(width - column)),
                                    splat(padding))) {}

  HWY_INLINE Vector read(const float* line) const {
    return hn::Or(load(line + column_, part_), padding_);
  }

 private:
  std::int64_t column_;
  Part part_;

  /// Zero in the lanes that are read.
  Vector padding_;
};

/// Takes what neighbouring outputs see under one tap, from `column` on.
template <bool is_maximum, std::int64_t stride, class Lanes>
HWY_INLINE void add_tap(Vector* pooled, const std::array<const float*, band_rows>& lines,
                        std::int64_t column, std::int64_t width) {
  constexpr float padding = is_maximum ? -infinity : 0;
  const Lanes first(column, width, padding);
  [[maybe_unused]] const Lanes second(column + lanes, width, padding);

#pragma GCC unroll 8
  for (std::int64_t row = 0; row < band_rows; ++row) {
    if (HWY_LIKELY(lines[row] != nullptr)) {
      Vector seen = first.read(lines[row]);
#if HWY_TARGET != HWY_SCALAR
      if constexpr (stride == 2) {
        seen = hn::ConcatEven(Floats(), second.read(lines[row]), seen);
      }
#endif
      pooled[row] = is_maximum ? maximum(pooled[row], seen) : pooled[row] + seen;
    }
  }
}

/// How many taps along the width a mean counts, for a vector of outputs.
HWY_INLINE Vector count_columns(const WindowAxis& width, Pooling pooling, std::int64_t column) {
  if (width.locate(column, 0) >= 0 &&
      width.locate(column + lanes - 1, width.taps - 1) < width.input) {
    return splat(static_cast<float>(width.taps));
  }

  const bool counts_padding = pooling != Pooling::mean;
  const std::int64_t first = counts_padding ? -width.padding_before : 0;
  const std::int64_t end = width.input + (counts_padding ? width.padding_after : 0);
  Vector counts = splat(0);

  for (std::int64_t tap = 0; tap < width.taps; ++tap) {
    const auto lanes_before = [&](std::int64_t position) HWY_ATTR {
      const std::int64_t distance = std::max<std::int64_t>(position - width.locate(column, tap), 0);
      return first_lanes(width.stride == 1 ? distance : (distance + 1) / 2);
    };
    counts =
        counts + hn::IfThenElseZero(hn::AndNot(lanes_before(first), lanes_before(end)), splat(1));
  }
  return counts;
}

template <bool is_maximum, std::int64_t stride>
HWY_FLATTEN void pool_planes(const NhwcWindow& window, Pooling pooling, const float* input,
                             Range rows, float* output) {
  constexpr float identity = is_maximum ? -infinity : 0;
  const WindowAxis width = window.width;

  for (std::int64_t first = rows.first; first < rows.end(); first += band_rows) {
    const std::int64_t count = std::min(band_rows, rows.end() - first);
    const Band band(window, pooling, input, {first, count});

    for (std::int64_t column = 0; column < width.output; column += lanes) {
      const SumTile<band_rows, 1> tile{lanes_between(0, width.output - column), count};
      Vectors<band_rows> pooled;
      tile.fill(pooled, identity);

      for (const auto& all_lines : std::span(band.lines).first(window.height.taps)) {
        for (std::int64_t tap = 0; tap < width.taps; ++tap) {
          // Otherwise GCC would hold the lines in vector registers, and fetch each from there.
          const auto* lines = &all_lines;
          keep_in_register(lines);

          const std::int64_t x = width.locate(column, tap);
          if (x >= 0 && x + stride * lanes <= width.input) {
            add_tap<is_maximum, stride, InnerLanes>(pooled, *lines, x, width.input);
          } else {
            add_tap<is_maximum, stride, EdgeLanes>(pooled, *lines, x, width.input);
          }
        }
      }

      if (!is_maximum && pooling != Pooling::sum) {
        const Vector columns = count_columns(width, pooling, column);
        tile.for_each(pooled, [&](Vector& sum, std::int64_t row)
                                  HWY_ATTR { sum = sum / (columns * splat(band.counts[row])); });
      }
      tile.write(pooled, output + first * width.output + column, width.output);
    }
  }
}

PlanePoolRoutine find_plane_pool_routine(const WindowAxis& width, Pooling pooling) {
  if (pooling == Pooling::maximum) {
    return width.stride == 1 ? pool_planes<true, 1> : pool_planes<true, 2>;
  }
  return width.stride == 1 ? pool_planes<false, 1> : pool_planes<false, 2>;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_plane_pool_routine);

PlanePoolRoutine plane_pool_routine(const WindowAxis& width, Pooling pooling) {
  return HWY_DYNAMIC_DISPATCH(find_plane_pool_routine)(width, pooling);
}

}  // namespace headrace::cpu::simd
#endif
