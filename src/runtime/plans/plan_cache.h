#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "platform/fork.h"
#include "runtime/plans/shape_plan.h"

namespace headrace {

/// The most recently used plans of one program, up to a number of bytes. Safe from many threads.
class PlanCache {
 public:
  /// Holds some hundreds of plans of a transformer. A miss costs only microseconds.
  static constexpr std::size_t default_byte_limit = std::size_t{8} << 20;

  explicit PlanCache(std::size_t byte_limit = default_byte_limit) : byte_limit_(byte_limit) {}

  /// Null if there is none.
  std::shared_ptr<const ShapePlan> find(const PlanKey& key);

  /// A plan that is dropped to make room lives on while a call uses it.
  void insert(std::shared_ptr<const ShapePlan> plan);

  std::size_t held_bytes() const;

 private:
  using Plans = std::list<std::shared_ptr<const ShapePlan>>;

  /// Keys are looked up by address, so that the plan's own copy is the only one.
  struct ByContents {
    std::size_t operator()(const PlanKey* key) const;

    bool operator()(const PlanKey* left, const PlanKey* right) const { return *left == *right; }
  };

  const std::size_t byte_limit_;
  mutable ForkSafeMutex mutex_;
  Plans newest_first_;
  std::unordered_map<const PlanKey*, Plans::iterator, ByContents, ByContents> positions_;
  std::size_t held_bytes_ = 0;
};

}  // namespace headrace
