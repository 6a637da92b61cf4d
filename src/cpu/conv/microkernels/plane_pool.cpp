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
    const WindowAxis& height = window.height;
    std::int64_t sample = rows.first / height.output;
    std::int64_t row = rows.first % height.output;

    for (std::int64_t index = 0; index < band_rows; ++index) {
      for (std::int64_t tap = 0; tap < height.taps; ++tap) {
        const std::int64_t y = height.locate(row, tap);
        const bool is_seen = index < rows.count && y >= 0 && y < height.input;
        lines[tap][index] = is_seen ? input + window.line_offset(sample, 0, y) : nullptr;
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

/// Reads a vector of neighbouring outputs' inputs under one tap, from any line.
template <std::int64_t stride, bool is_at_edge>
class TapReader {
 public:
  HWY_INLINE TapReader(std::int64_t column, std::int64_t width, float padding)
      : column_(column), width_(width), padding_(padding) {}

  HWY_INLINE Vector read(const float* line) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (stride == 2) {
      return hn::ConcatEven(Floats(), from(line, column_ + lanes), from(line, column_));
    }
#endif
    return from(line, column_);
  }

 private:
  HWY_INLINE Vector from(const float* line, std::int64_t first) const {
    if constexpr (!is_at_edge) {
      return load(line + first);
    }

    const auto up_to = [](std::int64_t end) HWY_ATTR {
      return hn::FirstN(Floats(), std::clamp<std::int64_t>(end, 0, lanes));
    };
    return hn::IfThenElse(hn::AndNot(up_to(-first), up_to(width_ - first)),
                          load(line + first, lanes_between(-first, width_ - first)),
                          splat(padding_));
  }

  std::int64_t column_;
  std::int64_t width_;
  float padding_;
};

template <bool is_maximum, class Reader>
HWY_INLINE void add_tap(Vector* pooled, const std::array<const float*, band_rows>& lines,
                        const Reader& reader) {
#pragma GCC unroll 8
  for (std::int64_t row = 0; row < band_rows; ++row) {
    if (HWY_LIKELY(lines[row] != nullptr)) {
      const Vector seen = reader.read(lines[row]);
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

  std::array<float, lanes> counts;
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    counts[lane] = static_cast<float>(counted_taps(pooling, width, column + lane));
  }
  return load(counts.data());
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

      for (const auto& lines : std::span(band.lines).first(window.height.taps)) {
        for (std::int64_t tap = 0; tap < width.taps; ++tap) {
          const std::int64_t x = width.locate(column, tap);
          if (x >= 0 && x + stride * lanes <= width.input) {
            add_tap<is_maximum>(pooled, lines, TapReader<stride, false>(x, width.input, identity));
          } else {
            add_tap<is_maximum>(pooled, lines, TapReader<stride, true>(x, width.input, identity));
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
