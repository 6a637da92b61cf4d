#pragma once

#include <algorithm>

#include <cstdint>

#include "base/range.h"
#include "headrace/shape.h"

namespace headrace {

/// How a window slides along one spatial axis. Tap `t` of output position `o` lies on input
/// position `o * stride + t * dilation - padding_before`. In a transposed window, the input and the
/// output change places in that formula.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;

  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;

  std::int64_t padding_before = 0;
  std::int64_t padding_after = 0;

  std::int64_t locate(std::int64_t position, std::int64_t tap) const {
    return position * stride + tap * dilation - padding_before;
  }

  /// From the first tap to the last.
  std::int64_t reach() const { return (taps - 1) * dilation; }

  /// The positions from the first tap of so many neighbouring outputs to the last, padding
  /// included.
  std::int64_t inputs_under(std::int64_t outputs) const {
    return (outputs - 1) * stride + reach() + 1;
  }

  /// Whether it only passes its one position on.
  bool is_idle() const { return input == 1 && output == 1 && taps == 1 && padding_before == 0; }

  friend bool operator==(const WindowAxis&, const WindowAxis&) = default;
};

/// The spatial axes of a tensor [batch, channels, spatial...].
using Window = PerAxis<WindowAxis>;

/// The most axes in the window of a primitive.
inline constexpr std::size_t max_window_rank = 3;

/// One field of each axis, such as `&WindowAxis::taps`.
inline Shape sizes_of(const Window& window, std::int64_t WindowAxis::* field) {
  Shape sizes;
  for (const WindowAxis& axis : window) {
    sizes.push_back(axis.*field);
  }
  return sizes;
}

inline Window with_padding_as_input(Window window) {
  for (WindowAxis& axis : window) {
    axis.input += axis.padding_before + axis.padding_after;
    axis.padding_before = axis.padding_after = 0;
  }
  return window;
}

/// The taps of an output position that lie from `first` up to `end` along the input.
inline Range taps_between(const WindowAxis& axis, std::int64_t position, std::int64_t first,
                          std::int64_t end) {
  // Only a position at an edge pays for a division.
  const std::int64_t start = axis.locate(position, 0);
  const std::int64_t skipped = start >= first ? 0 : divide_up(first - start, axis.dilation);
  const std::int64_t reached =
      start + axis.reach() < end ? axis.taps
                                 : divide_up(std::max<std::int64_t>(end - start, 0), axis.dilation);
  return {skipped, std::max<std::int64_t>(reached - skipped, 0)};
}

inline Range taps_inside(const WindowAxis& axis, std::int64_t position) {
  return taps_between(axis, position, 0, axis.input);
}

/// The outputs of which that tap lies in the input.
inline Range outputs_seeing(const WindowAxis& axis, std::int64_t tap) {
  const auto outputs_before = [&](std::int64_t position) {
    const std::int64_t distance = std::max<std::int64_t>(position - axis.locate(0, tap), 0);
    return std::min(divide_up(distance, axis.stride), axis.output);
  };
  return Range::between(outputs_before(0), outputs_before(axis.input));
}

}  // namespace headrace
