#pragma once

#include "primitives/primitive.h"
#include "runtime/device/host.h"

namespace headrace {

/// The threads that an operator's own kernel may use.
class HostThreads {
 public:
  explicit HostThreads(const Operands& operands)
      : host_(&static_cast<const Host&>(operands.device->host())), count_(operands.threads) {}

  /// Calls `task(range, slot)` for ranges that cover the items, on as many threads as pay. `slot`
  /// is below the counts of both, and no two tasks have the same one at once. There is a checkpoint
  /// between tasks, so only an item that can take long needs its own.
  template <class Task>
  void share(std::int64_t items, double cycles_per_item, const Task& task) const {
    const auto call = [](const void* context, Range range, int slot) {
      (*static_cast<const Task*>(context))(range, slot);
    };
    host_->share(items, cycles_per_item, count_, call, &task);
  }

  /// The same with a call of `visit(item, slot)` for each item.
  template <class Visitor>
  void for_each(std::int64_t items, double cycles_per_item, const Visitor& visit) const {
    share(items, cycles_per_item, [&](Range range, int slot) {
      for (std::int64_t item = range.first; item < range.end(); ++item) {
        visit(item, slot);
      }
    });
  }

 private:
  const Host* host_;
  int count_;
};

/// The product of some sizes, for a cost.
template <class... Sizes>
double work_of(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

}  // namespace headrace
