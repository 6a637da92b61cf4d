#include "runtime/plans/plan_cache.h"

#include <xxhash.h>

#include "base/memory_budget.h"

namespace headrace {

std::size_t PlanCache::ByContents::operator()(const PlanKey* key) const {
  return XXH3_64bits(key->data(), std::span(*key).size_bytes());
}

std::shared_ptr<const ShapePlan> PlanCache::find(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);

  const auto found = positions_.find(&key);
  if (found == positions_.end()) {
    return nullptr;
  }
  newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
  return *found->second;
}

void PlanCache::insert(std::shared_ptr<const ShapePlan> plan) {
  // Plans count against a memory limit, and must leave nearly all of it to the calls.
  const std::size_t byte_limit = std::min(byte_limit_, MemoryBudget::room() / 16);
  if (plan->held_bytes() > byte_limit) {
    return;
  }

  // Nodes pass through this list, so they are made before the lock is taken and freed after.
  Plans outside{std::move(plan)};
  const ShapePlan& added = *outside.front();
  const std::scoped_lock lock(mutex_);

  // Two callers may have made the same plan at once.
  if (!positions_.emplace(&added.key(), outside.begin()).second) {
    return;
  }
  held_bytes_ += added.held_bytes();
  newest_first_.splice(newest_first_.begin(), outside);

  while (held_bytes_ > byte_limit) {
    const auto oldest = std::prev(newest_first_.end());
    held_bytes_ -= (*oldest)->held_bytes();
    positions_.erase(&(*oldest)->key());
    outside.splice(outside.begin(), newest_first_, oldest);
  }
}

std::size_t PlanCache::held_bytes() const {
  const std::scoped_lock lock(mutex_);
  return held_bytes_;
}

}  // namespace headrace
