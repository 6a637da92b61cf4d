#pragma once

#include <list>
#include <span>

#include "base/hash.h"
#include "runtime/plans/shape_plan.h"

namespace headrace {

/// What one executor has recorded of its latest plans. A device's launches follow from the plan and
/// from the addresses, so a call that repeats both can replay them.
class Replays {
 public:
  /// By the index of the first step that each stands for.
  using Recordings = FlatMap<std::uint32_t, std::unique_ptr<Recording>>;

  bool has_seen(const ShapePlan& plan) const;

  /// Notes a call. Null unless the last one with this plan had the same addresses, so that a shape
  /// which comes only once never pays for a recording.
  Recordings* find(const std::shared_ptr<const ShapePlan>& plan,
                   std::span<const void* const> addresses);

 private:
  struct Entry {
    std::weak_ptr<const ShapePlan> plan;
    const ShapePlan* address_of_plan = nullptr;
    std::vector<const void*> addresses{};
    Recordings recordings{};

    bool is_for(const ShapePlan& other) const {
      return address_of_plan == &other && !plan.expired();
    }
  };

  std::list<Entry> newest_first_;
};

}  // namespace headrace
