#include "cpu/simd/window_gather.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/window_gather.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using Axes = std::array<WindowAxis, max_window_rank>;

constexpr std::int64_t any_stride = 0;

/// Planes often lie a multiple of 4 KiB apart, and so share a set of the first-level cache. This
/// many stay there while all taps pass.
constexpr std::int64_t block_channels = 8;

/// Up to a vector of one row's outputs, for some channels.
struct Piece {
  const float* planes;
  std::int64_t plane_stride;
  std::int64_t channels;

  /// The output position along each axis.
  std::int64_t layer;
  std::int64_t row;
  std::int64_t column;

  /// The first channel's first tap goes here.
  float* target;
  Part part;
  std::int64_t panel_width;
};

/// What one tap along the width reads of any input row.
template <std::int64_t known_stride>
class TapReader {
 public:
  HWY_INLINE TapReader(const WindowAxis& axis, std::int64_t left)
      : left_(left),
        width_(axis.input),
        stride_(axis.stride),
        lower_(lanes_between(-left, width_ - left)),
        upper_(lanes_between(-left - lanes, width_ - left - lanes)) {}

  HWY_INLINE Vector read(const float* row) const {
    if constexpr (known_stride == 1) {
      return load(row + left_, lower_);
    }
    if constexpr (known_stride == 2) {
      return even_lanes(load(row + left_, lower_), load(row + left_ + lanes, upper_));
    }

    std::array<float, lanes> elements;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t column = left_ + lane * stride_;
      elements[lane] = column >= 0 && column < width_ ? row[column] : 0;
    }
    return load(elements.data());
  }

 private:
  std::int64_t left_;
  std::int64_t width_;
  std::int64_t stride_;
  Part lower_;
  Part upper_;
};

template <std::int64_t known_stride>
HWY_INLINE void gather_piece(const Axes& axes, const Piece& piece) {
  const auto& [depth, height, width] = axes;
  const std::int64_t row_stride = width.taps * piece.panel_width;
  const std::int64_t channel_stride = depth.taps * height.taps * row_stride;

  // To the inputs of the next output row, or with one row, of a later panel.
  const std::int64_t ahead =
      piece.column * width.stride + (height.output > 1 ? height.stride * width.input : 16 * lanes);

  for (std::int64_t width_tap = 0; width_tap < width.taps; ++width_tap) {
    const TapReader<known_stride> reader(width, width.locate(piece.column, width_tap));
    float* target = piece.target + width_tap * piece.panel_width;

    for (std::int64_t depth_tap = 0; depth_tap < depth.taps; ++depth_tap) {
      const std::int64_t z = depth.locate(piece.layer, depth_tap);

      for (std::int64_t tap = 0; tap < height.taps; ++tap, target += row_stride) {
        const std::int64_t y = height.locate(piece.row, tap);
        if (HWY_UNLIKELY(z < 0 || z >= depth.input || y < 0 || y >= height.input)) {
          for (std::int64_t channel = 0; channel < piece.channels; ++channel) {
            store(splat(0), target + channel * channel_stride, piece.part);
          }
          continue;
        }

        const float* source = piece.planes + (z * height.input + y) * width.input;
        for (std::int64_t channel = 0; channel < piece.channels; ++channel) {
          __builtin_prefetch(source + channel * piece.plane_stride + ahead + width_tap % 2 * lanes,
                             0, 2);
          store(reader.read(source + channel * piece.plane_stride),
                target + channel * channel_stride, piece.part);
        }
      }
    }
  }
}

/// `axes` is a copy, which the stores cannot be suspected of changing.
template <std::int64_t known_stride>
void gather_strided(const Axes axes, const float* planes, std::int64_t plane_stride,
                    std::int64_t channels, Range positions, float* panel) {
  const auto& [depth, height, width] = axes;
  const std::int64_t panel_width = next_multiple(positions.count, lanes);
  const std::int64_t channel_stride = depth.taps * height.taps * width.taps * panel_width;

  for (std::int64_t channel = 0; channel < channels; channel += block_channels) {
    for (std::int64_t place = 0; place < positions.count;) {
      const std::int64_t row = (positions.first + place) / width.output;
      const std::int64_t column = (positions.first + place) % width.output;
      const std::int64_t count = std::min(lanes - place % lanes, width.output - column);

      // The last piece goes on to the end of its vector, so that no lane is left undefined.
      const bool is_last = place + count >= positions.count;

      gather_piece<known_stride>(axes,
                                 {.planes = planes + channel * plane_stride,
                                  .plane_stride = plane_stride,
                                  .channels = std::min(block_channels, channels - channel),
                                  .layer = row / height.output,
                                  .row = row % height.output,
                                  .column = column,
                                  .target = panel + channel * channel_stride + place,
                                  .part = lanes_between(0, is_last ? panel_width - place : count),
                                  .panel_width = panel_width});
      place += count;
    }
  }
}

void gather(const Axes& axes, const float* planes, std::int64_t plane_stride, std::int64_t channels,
            Range positions, float* panel) {
  if (axes.back().stride == 1) {
    gather_strided<1>(axes, planes, plane_stride, channels, positions, panel);
  } else if (axes.back().stride == 2) {
    gather_strided<2>(axes, planes, plane_stride, channels, positions, panel);
  } else {
    gather_strided<any_stride>(axes, planes, plane_stride, channels, positions, panel);
  }
}

GatherRoutine find_gather_routine() {
  return gather;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_gather_routine);

GatherRoutine gather_routine() {
  return HWY_DYNAMIC_DISPATCH(find_gather_routine)();
}

}  // namespace headrace::cpu::simd
#endif
