#pragma once

#include "base/range.h"
#include "cuda/threads/rows.h"
#include "primitives/convolution.h"

namespace headrace::cuda {

/// A window over an NHWC tensor, always with three axes.
struct NhwcWindow {
  using PerWindowAxis = std::array<std::int64_t, max_window_rank>;

  std::array<WindowAxis, max_window_rank> axes{};

  const float* input = nullptr;
  std::int64_t sample_stride = 0;
  PerWindowAxis strides{};

  /// Of the output.
  std::int64_t channels = 0;

  struct Place {
    const float* sample = nullptr;
    PerWindowAxis position{};
    std::int64_t channel = 0;
  };

  /// `item` is an element of the output.
  HOST_DEVICE Place locate(std::int64_t item) const {
    Place place;
    place.channel = take_position(item, channels);
    UNROLLED
    for (std::size_t axis = max_window_rank; axis-- > 0;) {
      place.position[axis] = take_position(item, axes[axis].output);
    }
    place.sample = input + item * sample_stride;
    return place;
  }
};

/// The taps of an output position that lie on the input positions from `low` up to `high`.
HOST_DEVICE inline Range taps_within(const WindowAxis& axis, std::int64_t position,
                                     std::int64_t low, std::int64_t high) {
  const std::int64_t origin = position * axis.stride - axis.padding_before;
  const auto count_below = [&](std::int64_t bound) {
    const std::int64_t count = bound > origin ? quotient(bound - origin - 1, axis.dilation) + 1 : 0;
    return count < axis.taps ? count : axis.taps;
  };
  return {count_below(low), count_below(high) - count_below(low)};
}

/// An item is an element of the output.
struct PoolPixels {
  NhwcWindow window;
  Pooling pooling = Pooling::maximum;
  float* output = nullptr;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& /*team*/) const {
    const NhwcWindow::Place place = window.locate(item);
    const float* first = place.sample + place.channel;

    NhwcWindow::PerWindowAxis counts{};
    NhwcWindow::PerWindowAxis steps{};
    float divisor = 1;

    UNROLLED
    for (std::size_t index = 0; index < max_window_rank; ++index) {
      const WindowAxis& axis = window.axes[index];
      const std::int64_t position = place.position[index];
      const Range taps = taps_within(axis, position, 0, axis.input);

      counts[index] = taps.count;
      steps[index] = axis.dilation * window.strides[index];
      if (taps.count > 0) {
        const std::int64_t start = position * axis.stride - axis.padding_before;
        first += (start + taps.first * axis.dilation) * window.strides[index];
      }
      divisor *= static_cast<float>(counted_taps(axis, position, taps));
    }

    // Kahan's method keeps a long sum from drifting.
    float result = pooling == Pooling::maximum ? minus_infinity : 0;
    float lost = 0;

    for (std::int64_t plane = 0; plane < counts[0]; ++plane) {
      for (std::int64_t row = 0; row < counts[1]; ++row) {
        for (std::int64_t column = 0; column < counts[2]; ++column) {
          const float tap = first[plane * steps[0] + row * steps[1] + column * steps[2]];
          if (pooling == Pooling::maximum) {
            result = scalar::maximum(result, tap);
            continue;
          }

          const float total = result + (tap + lost);
          lost = std::isfinite(total) ? (tap + lost) - (total - result) : 0;
          result = total;
        }
      }
    }
    output[item] = result / divisor;
  }

 private:
  HOST_DEVICE std::int64_t counted_taps(const WindowAxis& axis, std::int64_t position,
                                        Range inside) const {
    if (pooling == Pooling::padded_mean) {
      return taps_within(axis, position, -axis.padding_before, axis.input + axis.padding_after)
          .count;
    }
    return pooling == Pooling::mean ? inside.count : 1;
  }
};

/// For what cuDNN lacks or is slow at. An item is an element of the output.
struct ConvolvePixels {
  NhwcWindow window;
  bool is_transposed = false;

  /// [filters, taps..., channels of a group]
  const float* filters = nullptr;
  std::int64_t group_channels = 0;
  std::int64_t group_filters = 1;

  Finish finish;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const NhwcWindow::Place place = window.locate(item);
    const float* group = place.sample + quotient(place.channel, group_filters) * group_channels;

    const std::int64_t tap_count = window.axes[0].taps * window.axes[1].taps * window.axes[2].taps;
    const float* weights = filters + place.channel * tap_count * group_channels;

    float sum = 0;
    for (std::int64_t plane = 0; plane < window.axes[0].taps; ++plane) {
      const std::int64_t z = find_input(0, place, plane);

      for (std::int64_t row = 0; row < window.axes[1].taps; ++row) {
        const std::int64_t y = find_input(1, place, row);

        for (std::int64_t column = 0; column < window.axes[2].taps; ++column) {
          const std::int64_t x = find_input(2, place, column);
          if (z >= 0 && y >= 0 && x >= 0) {
            sum += dot(weights, group + z * window.strides[0] + y * window.strides[1] +
                                    x * window.strides[2]);
          }
          weights += group_channels;
        }
      }
    }
    finish.store(item, sum, team.faults);
  }

 private:
  /// The input position under a tap. It is negative if there is none.
  HOST_DEVICE std::int64_t find_input(std::size_t index, const NhwcWindow::Place& place,
                                      std::int64_t tap) const {
    const WindowAxis& axis = window.axes[index];
    const std::int64_t shift = tap * axis.dilation - axis.padding_before;

    std::int64_t input = place.position[index] * axis.stride + shift;
    if (is_transposed) {
      input = place.position[index] - shift;
      if (input < 0 || take_position(input, axis.stride) != 0) {
        return -1;
      }
    }
    return input < axis.input ? input : -1;
  }

  HOST_DEVICE float dot(const float* weights, const float* pixel) const {
    float sum = 0;
    for (std::int64_t channel = 0; channel < group_channels; ++channel) {
      sum += weights[channel] * pixel[channel];
    }
    return sum;
  }
};

}  // namespace headrace::cuda
