#include "cpu/window_product.h"

namespace headrace::cpu {
namespace {

/// A panel of this depth fills 32 KiB with AVX-512, and so fits the first-level cache. It decides
/// the order of the sums, so it depends on nothing that a call can change.
constexpr std::int64_t pass_depth = 128;

}  // namespace

WindowProduct::WindowProduct(const Window& window, std::int64_t channels)
    : multiplier_(&simd::multiplier()),
      copy_(simd::tap_routines().copy),
      walk_(window),
      overhangs_(walk_.overhangs()),
      panels_(walk_.output_size(), multiplier_->panel_columns),
      passes_(Partition::into(divide_up(channels * walk_.taps(), pass_depth), channels)) {}

std::int64_t WindowProduct::scratch_floats() const {
  return passes_.piece_size() * walk_.taps() * multiplier_->panel_columns;
}

double WindowProduct::cycles(std::int64_t filters) const {
  // Two vector multiply-adds a cycle; gathering a vector takes about as long as eight of them.
  const std::int64_t vectors =
      divide_up(std::min(panels_.total(), panels_.piece_size()), multiplier_->lanes);
  return static_cast<double>(vectors * (passes_.total() * walk_.taps() + 1)) *
         static_cast<double>(filters + 8) / 2;
}

void WindowProduct::gather(const float* input, Range channels, Range positions,
                           float* panel) const {
  const std::int64_t width = next_multiple(positions.count, multiplier_->lanes);
  const std::int64_t channel_floats = walk_.taps() * width;
  const std::int64_t plane = walk_.input_size();

  if (overhangs_ || positions.count < width) {
    std::fill_n(panel, channels.count * channel_floats, 0.0F);
  }

  walk_.for_each_run(positions, [&](std::int64_t tap, Range run, std::int64_t source) {
    copy_({.extent = {channels.count, run.count},
           .source = input + channels.first * plane + source,
           .source_stride = plane,
           .step = walk_.step(),
           .target = panel + tap * width + run.first,
           .target_stride = channel_floats});
  });
}

void WindowProduct::multiply(const float* input, const Filters& filters, std::int64_t panel,
                             const Tile& result, float* scratch) const {
  const Range positions = panels_[panel];
  const ConstTile earlier_passes = result;

  // With no channels there is still one pass, which writes zeros.
  for (std::int64_t pass = 0; pass < std::max<std::int64_t>(passes_.count(), 1); ++pass) {
    const Range channels = passes_[pass];
    gather(input, channels, positions, scratch);

    multiplier_->multiply({
        .extent = {filters.count, positions.count},
        .depth = channels.count * walk_.taps(),
        .left = filters.weights + channels.first * walk_.taps(),
        .left_stride = filters.stride,
        .panel = scratch,
        .result = result.row<float>(0),
        .result_stride = result.row_stride / float_bytes,
        .addends = {&earlier_passes, pass == 0 ? 0U : 1U},
    });
  }
}

}  // namespace headrace::cpu
