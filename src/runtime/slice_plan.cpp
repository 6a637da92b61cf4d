#include "runtime/slice_plan.h"

#include <algorithm>

namespace headrace {
namespace {

/// For all slices in flight. It is about a large last-level cache, past which nothing is gained.
constexpr std::int64_t most_held_bytes = std::int64_t{64} << 20;

std::int64_t divide_up(std::int64_t dividend, std::int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

std::int64_t tune_size(const SliceRule& rule, const Footprint& footprint,
                       std::int64_t bytes_per_index) {
  // A call that fits its threads' caches has nothing to gain.
  if (footprint.held_bytes <= rule.cache_bytes * rule.threads) {
    return footprint.extent;
  }

  // A slice is as small as fits the cache, but not so small that reading the weights once more
  // moves more bytes than its own values do.
  const std::int64_t written_per_index = divide_up(footprint.written_bytes + 1, footprint.extent);
  const std::int64_t wanted =
      std::max(rule.cache_bytes / bytes_per_index, divide_up(rule.shared_bytes, written_per_index));
  const std::int64_t affordable = most_held_bytes / (bytes_per_index * rule.threads);

  // Equal slices, in whole rounds of the threads where there are enough for one.
  std::int64_t count =
      divide_up(footprint.extent, std::max<std::int64_t>(std::min(wanted, affordable), 1));
  if (count > rule.threads) {
    count = divide_up(count, rule.threads) * rule.threads;
  }
  return divide_up(footprint.extent, count);
}

}  // namespace

SlicePlan choose_slices(const SliceRule& rule, const Footprint& footprint) {
  SlicePlan plan{.extent = footprint.extent, .shared_bytes = rule.shared_bytes};
  if (footprint.extent == 0) {
    return plan;
  }

  plan.bytes_per_index = std::max<std::int64_t>(footprint.held_bytes / footprint.extent, 1);
  plan.size = rule.fixed_size ? std::min(*rule.fixed_size, footprint.extent)
                              : tune_size(rule, footprint, plan.bytes_per_index);
  plan.count = divide_up(footprint.extent, plan.size);

  const std::int64_t affordable = most_held_bytes / (plan.bytes_per_index * plan.size);
  const std::int64_t window =
      rule.fixed_window.value_or(std::clamp<std::int64_t>(affordable, 1, rule.threads));
  plan.window = static_cast<int>(std::min(window, plan.count));
  return plan;
}

}  // namespace headrace
