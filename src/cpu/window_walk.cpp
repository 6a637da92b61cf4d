#include "cpu/window_walk.h"

namespace headrace::cpu {

bool passes_through(const WindowAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.padding_before == 0 &&
         axis.input == axis.output;
}

WindowWalk::WindowWalk(const Window& window) {
  // An axis that the window merely passes through joins the one before it, for longer runs. So a
  // 1x1 convolution has one run.
  Window merged = window;
  while (merged.size() > 1 && passes_through(merged.back()) &&
         merged[merged.size() - 2].stride == 1) {
    const std::int64_t size = merged.back().input;
    merged.pop_back();

    WindowAxis& axis = merged.back();
    axis.input *= size;
    axis.output *= size;
    axis.dilation *= size;
    axis.padding_before *= size;
  }
  std::ranges::copy_backward(merged, axes_.end());
}

Range WindowWalk::inside(Range columns, std::int64_t tap) const {
  const WindowAxis& axis = axes_.back();
  const std::int64_t origin = axis.locate(0, tap);

  // Only runs at an edge pay for a division.
  std::int64_t first = columns.first;
  if (axis.locate(first, tap) < 0) {
    first = divide_up(-origin, axis.stride);
  }
  std::int64_t end = columns.end();
  if (axis.locate(end - 1, tap) >= axis.input) {
    end = divide_up(axis.input - origin, axis.stride);
  }
  return {first, end - first};
}

}  // namespace headrace::cpu
