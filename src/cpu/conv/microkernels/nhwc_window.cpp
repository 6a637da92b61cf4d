#include "cpu/conv/microkernels/nhwc_window.h"

namespace headrace::cpu {

NhwcWindow::NhwcWindow(const Window& window, const Layout& input, IdleAxes idle_axes)
    : batch(input.shape[0]),
      sample_step(input.strides[0]),
      element_bytes(static_cast<std::int64_t>(size_of(input.dtype))) {
  const std::array places = {&width, &height, &depth};
  std::size_t count = 0;

  for (std::size_t index = window.size(); index-- > 0;) {
    const WindowAxis& axis = window[index];
    if (!axis.is_idle() || idle_axes == IdleAxes::kept) {
      *places.at(count++) = {axis, input.strides[index + 1]};
    }
  }
}

NhwcWindow::Run NhwcWindow::run_at(std::int64_t pixel) const {
  const std::int64_t row = pixel / width.output;
  const std::int64_t layer = row / height.output;
  const std::int64_t sample = layer < depth.output ? 0 : layer / depth.output;

  return {.pixel = pixel,
          .sample = sample,
          .layer = layer - sample * depth.output,
          .row = row - layer * height.output,
          .columns = {pixel - row * width.output, 0}};
}

simd::Prefetch NhwcWindow::inputs_after(Range pixels, const std::byte* input) const {
  if (pixels.end() + 2 * pixels.count > output_pixels() || width.step <= 0) {
    return {};
  }

  const auto last_tap = [](const Axis& axis, std::int64_t position) {
    return std::max<std::int64_t>(std::min(axis.locate(position, axis.taps - 1), axis.input - 1),
                                  0) *
           axis.step;
  };
  const Run next = run_at(pixels.end());
  const std::int64_t start = next.sample * sample_step + last_tap(depth, next.layer) +
                             last_tap(height, next.row) + last_tap(width, next.columns.first);
  return {input + start * element_bytes, pixels.count * width.stride * width.step * element_bytes};
}

}  // namespace headrace::cpu
