#include "runtime/streams/replays.h"

#include <algorithm>

namespace headrace {
namespace {

/// Covers the lengths of short texts. A recording holds memory of the driver's for each launch.
constexpr std::size_t most_replayed_plans = 128;

}  // namespace

bool Replays::has_seen(const ShapePlan& plan) const {
  return std::ranges::any_of(newest_first_, [&](const Entry& entry) { return entry.is_for(plan); });
}

Replays::Recordings* Replays::find(const std::shared_ptr<const ShapePlan>& plan,
                                   std::span<const void* const> addresses) {
  const auto found =
      std::ranges::find_if(newest_first_, [&](const Entry& entry) { return entry.is_for(*plan); });

  if (found == newest_first_.end()) {
    newest_first_.push_front({plan, plan.get()});
  } else {
    newest_first_.splice(newest_first_.begin(), newest_first_, found);
  }
  if (newest_first_.size() > most_replayed_plans) {
    newest_first_.pop_back();
  }

  Entry& entry = newest_first_.front();
  if (std::ranges::equal(entry.addresses, addresses)) {
    return &entry.recordings;
  }

  entry.recordings.clear();
  entry.addresses.assign(addresses.begin(), addresses.end());
  return nullptr;
}

}  // namespace headrace
