#include "cpu/window_product.h"

namespace headrace::cpu {
namespace {

/// A panel of this depth fills 128 KiB with AVX-512, and streams from the second-level cache. It
/// decides the order of the sums, so it depends on nothing that a call can change.
constexpr std::int64_t pass_depth = 512;

/// So few filters read a pointwise window's input too seldom to repay gathering it.
constexpr std::int64_t most_filters_in_place = 16;

}  // namespace

WindowProduct::WindowProduct(const Window& window, std::int64_t channels)
    : multiplier_(&simd::filter_multiplier()),
      copy_(simd::tap_routines().copy),
      walk_(window),
      overhangs_(walk_.overhangs()),
      is_pointwise_(std::ranges::all_of(window, passes_through)),
      panels_(walk_.output_size(), multiplier_->lanes, multiplier_->vectors),
      passes_(Partition::into(divide_up(channels * walk_.taps(), pass_depth), channels)) {}

std::int64_t WindowProduct::scratch_floats() const {
  return passes_.piece_size() * walk_.taps() * panels_.width();
}

double WindowProduct::cycles(std::int64_t filters) const {
  // Two vector multiply-adds a cycle; gathering a vector takes about as long as eight of them.
  const std::int64_t vectors = panels_.width() / multiplier_->lanes;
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

void WindowProduct::multiply(const float* input, const Filters& filters, Range positions,
                             const Result& result, float* scratch) const {
  const std::int64_t width = next_multiple(positions.count, multiplier_->lanes);
  const std::int64_t plane = walk_.input_size();
  const bool reads_in_place =
      is_pointwise_ && positions.count == width && filters.count <= most_filters_in_place;

  // With no channels there is still one pass, which writes zeros.
  const std::int64_t passes = std::max<std::int64_t>(passes_.count(), 1);

  for (std::int64_t pass = 0; pass < passes; ++pass) {
    const Range channels = passes_[pass];
    const float* planes = input + channels.first * plane;
    if (!reads_in_place) {
      gather(input, channels, positions, scratch);
    }

    multiplier_->multiply({
        .filters = {0, filters.count},
        .positions = {result.first, positions.count},
        .depth = channels.count * walk_.taps(),
        .weights = filters.weights + channels.first * walk_.taps(),
        .weight_stride = filters.stride,
        .panel = reads_in_place ? planes + positions.first : scratch,
        .panel_stride = reads_in_place ? plane : width,
        .planes = result.planes,
        .plane_size = result.plane_size,
        .accumulates = pass > 0,
        .finish = pass + 1 == passes ? result.finish : simd::Finish(),
        .upcoming = is_pointwise_ && positions.end() < plane ? planes + positions.end() : nullptr,
        .upcoming_stride = plane,
    });
  }
}

}  // namespace headrace::cpu
