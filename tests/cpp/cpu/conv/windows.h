#pragma once

#include <algorithm>
#include <vector>

#include "base/elements.h"
#include "harness.h"
#include "primitives/window.h"

// What the tests of convolutions and pools have in common.

namespace headrace::cpu::testing {

/// Fills in the outputs.
inline Window sliding(Window window, bool is_transposed = false) {
  for (WindowAxis& axis : window) {
    const std::int64_t span = (axis.taps - 1) * axis.dilation + 1;
    const std::int64_t padding = axis.padding_before + axis.padding_after;
    axis.output = is_transposed ? (axis.input - 1) * axis.stride + span - padding
                                : (axis.input + padding - span) / axis.stride + 1;
  }
  return window;
}

/// Three taps with the padding that keeps a size.
inline WindowAxis three_taps(std::int64_t input, std::int64_t stride = 1) {
  return {.input = input, .taps = 3, .stride = stride, .padding_before = 1, .padding_after = 1};
}

/// Rows around a tile and a block; each kind of step; and one, two and three axes.
inline std::vector<Window> varied_windows() {
  std::vector<Window> windows = {
      {{.input = 40, .taps = 4, .stride = 2, .dilation = 2, .padding_before = 5}},
      {{.input = 21, .taps = 2, .stride = 5, .dilation = 3, .padding_after = 2}},
      {{.input = 6, .taps = 5, .padding_before = 4}},
      {{.input = 9}, {.input = 8}},
      {three_taps(9), {.input = 1}},
      {three_taps(1), three_taps(5)},
      {three_taps(2, 2), three_taps(5)},
      {three_taps(9), three_taps(17)},
      {three_taps(7, 2), {.input = 11, .taps = 2, .stride = 3, .dilation = 2}},
      {three_taps(3), {.input = 4, .taps = 2}, three_taps(7, 2)},
  };
  for (const std::int64_t input : {1, 7, 8, 9, 15, 16, 17, 25, 49, 513}) {
    for (const std::int64_t stride : {1, 2, 3}) {
      windows.push_back({three_taps(input, stride)});
      if (input < 100) {
        windows.push_back({three_taps(3, stride), three_taps(input, stride)});
      }
    }
  }
  return windows;
}

/// [first, second, spatial...].
inline Shape joined(std::int64_t first, std::int64_t second, const Shape& spatial) {
  Shape shape = {first, second};
  for (const std::int64_t size : spatial) {
    shape.push_back(size);
  }
  return shape;
}

// The tests think in [batch, channels, spatial...], and hand the kernels views of that as NHWC.

inline Array channels_last(const Array& array) {
  Shape order = {0};
  for (std::int64_t axis = 2; axis < std::ssize(array.shape()); ++axis) {
    order.push_back(axis);
  }
  order.push_back(1);
  return array.permute(order);
}

/// An array of that shape whose `channels_last` is dense, and is what `make` gives for its shape.
template <class Make>
Array stored_as_nhwc(Shape shape, const Make& make) {
  Shape order = {0, std::ssize(shape) - 1};
  for (std::int64_t axis = 1; axis + 1 < std::ssize(shape); ++axis) {
    order.push_back(axis);
  }
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return make(shape).permute(order);
}

inline Array blank_pixels(const Shape& shape) {
  return stored_as_nhwc(shape, [](const Shape& stored) { return Array::blank(stored); });
}

inline Array random_pixels(const Shape& shape) {
  return stored_as_nhwc(shape, [](const Shape& stored) { return Array::random(stored); });
}

/// The same pixels as a part of an array that is larger along every axis but the batch, and whose
/// other elements are NaN.
inline Array within_larger(const Array& source) {
  Shape shape = source.shape();
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    shape[axis] += 3;
  }

  Array part = blank_pixels(shape);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    part = part.slice(axis, 1, source.shape()[axis]);
  }
  for_each_index(source.shape(), [&](const Shape& index) { part.set(index, source.at(index)); });
  return part;
}

/// Calls `visit(tap, place)` for each tap of an output that reads a place in the input.
template <class Visitor>
void for_each_tap(const Window& window, bool is_transposed, const Shape& output,
                  const Visitor& visit) {
  for_each_index(sizes_of(window, &WindowAxis::taps), [&](const Shape& tap) {
    Shape place;
    for (std::size_t index = 0; index < window.size(); ++index) {
      const WindowAxis& axis = window[index];
      const std::int64_t position = output[index + 2];
      const std::int64_t offset = tap[index] * axis.dilation - axis.padding_before;
      if (is_transposed && (position - offset) % axis.stride != 0) {
        return;
      }

      place.push_back(is_transposed ? (position - offset) / axis.stride
                                    : position * axis.stride + offset);
      if (place.back() < 0 || place.back() >= axis.input) {
        return;
      }
    }
    visit(tap, place);
  });
}

}  // namespace headrace::cpu::testing
