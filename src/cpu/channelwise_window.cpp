#include "cpu/channelwise_window.h"

namespace headrace::cpu {
namespace {

/// What follows a run finds its results in the first-level cache.
constexpr std::int64_t run_floats = 4096;

/// Runs and threads' shares are cut between whole tiles.
constexpr std::int64_t pixel_multiple = 8;

}  // namespace

ChannelwiseWindow::ChannelwiseWindow(simd::Combination combination, const Window& window,
                                     const Operands& operands, double extra_cycles_per_element,
                                     const simd::Group& group)
    : window_(window, operands.input(0)),
      group_(group),
      channels_(operands.input(0).shape.back() / group.channels * group.filters),
      most_run_pixels_(next_multiple(run_floats / (channels_ + 1) + 1, pixel_multiple)),
      routine_(simd::channelwise_routine(combination, window_.width, group)),
      prefetches_(operands.input(0).element_count() * float_bytes > second_level_cache_bytes()) {
  // About a cycle for each tap of a vector, which a few channels do not fill.
  const double cycles_per_pixel =
      static_cast<double>(divide_up(channels_, 16) * (window_.taps() * group.channels + 2)) +
      static_cast<double>(channels_) * extra_cycles_per_element;

  const std::int64_t width = window_.width.output;
  work_ =
      SharedWork(channels_ == 0 ? 0 : window_.output_pixels(), cycles_per_pixel, operands.threads,
                 width > 0 && width <= most_run_pixels_ ? width : pixel_multiple);
}

}  // namespace headrace::cpu
