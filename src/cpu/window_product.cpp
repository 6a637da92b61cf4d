#include "cpu/window_product.h"

namespace headrace::cpu {
namespace {

/// A panel of this depth fills 128 KiB with AVX-512, and streams from the second-level cache. It
/// decides the order of the sums, so it depends on nothing that a call can change.
constexpr std::int64_t pass_depth = 512;

/// More weights than this do not stay in the second-level cache from one panel to the next.
constexpr std::int64_t most_warm_weights = 64 << 10;

/// With less depth, adding up a vector's lanes costs a lone position what it saves.
constexpr std::int64_t least_lone_depth = 128;

}  // namespace

WindowProduct::WindowProduct(const Window& window, std::int64_t channels)
    : multiplier_(&simd::filter_multiplier()),
      gather_(simd::gather_routine()),
      finish_(simd::finish_routine()),
      walk_(window),
      is_pointwise_(std::ranges::all_of(window, passes_through)),
      panels_(walk_.output_size(), multiplier_->lanes, multiplier_->vectors),
      passes_(Partition::into(divide_up(channels * walk_.taps(), pass_depth), channels)) {}

WindowProduct::WindowProduct(const ConvolutionParameters& parameters, std::int64_t channels)
    : WindowProduct(parameters.window, channels) {
  // One position past whole vectors, as the last of a 7x7 plane is, would waste a vector.
  const std::int64_t positions = element_count(parameters.whole_sizes());
  ends_with_lone_position_ = positions > 1 && positions % multiplier_->lanes == 1 &&
                             channels * walk_.taps() >= least_lone_depth &&
                             (!parameters.part || parameters.part->has_last_row);
}

std::int64_t WindowProduct::scratch_floats() const {
  // A panel, and a lone position's column.
  const std::int64_t depth = passes_.piece_size() * walk_.taps();
  return next_multiple(depth * (panels_.width() + 1), cache_line_bytes / float_bytes);
}

double WindowProduct::cycles(std::int64_t filters) const {
  // Two vector multiply-adds a cycle; gathering a vector takes about as long as eight of them.
  const std::int64_t vectors = panels_.width() / multiplier_->lanes;
  return static_cast<double>(vectors * (passes_.total() * walk_.taps() + 1)) *
         static_cast<double>(filters + 8) / 2;
}

void WindowProduct::multiply(const Input& input, const Filters& filters, Range positions,
                             const Result& result, float* scratch) const {
  const std::int64_t lanes = multiplier_->lanes;
  const std::int64_t width = next_multiple(positions.count, lanes);
  const std::int64_t plane = input.plane_stride;

  const bool has_lone_position = ends_with_lone_position_ && positions.end() == walk_.output_size();
  const std::int64_t last = positions.count - 1;

  // With no channels there is still one pass, which writes zeros.
  const std::int64_t passes = std::max<std::int64_t>(passes_.count(), 1);

  for (std::int64_t pass = 0; pass < passes; ++pass) {
    const Range channels = passes_[pass];
    const float* planes = input.planes + channels.first * plane;
    const std::int64_t depth = channels.count * walk_.taps();
    const simd::Finish finish = pass + 1 == passes ? result.finish : simd::Finish();

    if (!is_pointwise_) {
      gather_(walk_.axes(), planes, plane, channels.count, positions, scratch);
    }

    float* lone_column = has_lone_position ? scratch + depth * width : nullptr;
    for (std::int64_t term = 0; has_lone_position && term < depth; ++term) {
      lone_column[term] = is_pointwise_ ? planes[term * plane + positions.first + last]
                                        : scratch[term * width + last];
    }

    multiplier_->multiply({
        .filters = {0, filters.count},
        .positions = {result.first, has_lone_position ? last : positions.count},
        .depth = depth,
        .weights = filters.weights + channels.first * walk_.taps(),
        .weight_stride = filters.stride,
        .panel = scratch,
        .panel_stride = width,
        .source = is_pointwise_ ? planes + positions.first : nullptr,
        .source_stride = plane,
        .lone_column = lone_column,
        .planes = result.planes,
        .plane_stride = result.plane_stride,
        .accumulates = pass > 0,
        .finish = finish,
        .has_cold_weights =
            positions.first == 0 || filters.count * filters.stride > most_warm_weights,
    });

    if (has_lone_position && !finish.empty()) {
      finish_(finish, {0, filters.count}, {result.first + last, 1}, result.planes,
              result.plane_stride);
    }
  }
}

}  // namespace headrace::cpu
