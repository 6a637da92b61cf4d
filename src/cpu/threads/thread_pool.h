#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/checkpoint.h"
#include "cpu/tiles/arithmetic.h"
#include "platform/machine.h"
#include "primitives/primitive.h"

// The process has one pool, where up to `available_threads() - 1` workers help callers. They start
// when first needed, sleep soon after the last call, and start anew in the child of a fork.

namespace headrace::cpu {

namespace detail {

using TaskFunction = void (*)(const void* context, std::int64_t index, int slot);

void run_on_pool(std::int64_t count, int threads, double cycles, TaskFunction function,
                 const void* context);

}  // namespace detail

/// Calls `task(index, slot)` for each index below `count`, on the caller and on up to `threads - 1`
/// idle workers, and allocates nothing. `slot` is below `threads`, and no two of this call's tasks
/// have the same one at once.
///
/// Each slot begins with an equal share of neighbouring indices, the caller's with the first. So a
/// thread mostly reads what it wrote in the last kernel, and not another core's cache.
///
/// Many threads may call it at once, and so may a task. The caller runs every task that no worker
/// has taken, so it only ever waits for tasks that are running. If a task throws, those not yet
/// begun are dropped, and the first exception is thrown here. The caller has a checkpoint between
/// its tasks, and those within a task are the caller's on every thread.
///
/// `cycles` is about what all tasks take on one thread. Brief work does not wake a worker.
template <class Task>
void parallel_for(std::int64_t count, int threads, const Task& task,
                  double cycles = std::numeric_limits<double>::infinity()) {
  if (threads <= 1 || count <= 1) {
    for (std::int64_t index = 0; index < count; ++index) {
      if (index > 0) {
        checkpoint();
      }
      task(index, 0);
    }
    return;
  }

  const auto function = [](const void* context, std::int64_t index, int slot) {
    (*static_cast<const Task*>(context))(index, slot);
  };
  detail::run_on_pool(count, threads, cycles, function, &task);
}

/// How many of `threads` pay for themselves on work that takes one thread about `cycles`.
inline int useful_threads(int threads, double cycles) {
  // Handing over a task costs about a microsecond, and its data then has to change caches.
  constexpr double least_cycles_per_thread = 16'000;
  return static_cast<int>(
      std::max(1.0, std::min<double>(threads, cycles / least_cycles_per_thread)));
}

/// The fewest tasks to cut work into, so that a call that must stop does so in some 10 ms.
inline std::int64_t fewest_tasks(double cycles) {
  constexpr double most_cycles_per_task = 30e6;
  constexpr double most_tasks = 1e15;
  return 1 + static_cast<std::int64_t>(std::min(most_tasks, cycles / most_cycles_per_task));
}

/// Items of equal cost, shared among as many threads as pay.
class SharedWork {
 public:
  SharedWork() = default;

  /// Each range but the last holds a multiple of `multiple` items.
  SharedWork(std::int64_t items, double cycles_per_item, int threads, std::int64_t multiple = 1)
      : cycles_(static_cast<double>(items) * cycles_per_item),
        multiple_(multiple),
        threads_(useful_threads(threads, cycles_)) {
    // Long work is cut finer, so that the others can make up for a thread that is late or slow.
    const int rounds = threads_ == 1 ? 1 : useful_threads(4, cycles_ / threads_ / 4);

    // An estimate can be far too low, as for a tangent, so the items of a task are bounded too.
    constexpr std::int64_t most_items_per_task = 1 << 19;
    const std::int64_t tasks_per_thread =
        std::max({std::int64_t{rounds}, fewest_tasks(cycles_ / threads_),
                  items / threads_ / most_items_per_task});
    ranges_ = Partition::into(threads_ * tasks_per_thread, items, multiple);
  }

  int threads() const { return threads_; }

  /// Only that share of the items, from the first on, for no more threads.
  SharedWork within(LiveShare share) const {
    const std::int64_t items = ranges_.total();
    return share.is_whole() || items == 0
               ? *this
               : SharedWork(share.of(items), cycles_ / static_cast<double>(items), threads_,
                            multiple_);
  }

  /// Calls `task(range, slot)` for ranges that cover the items.
  template <class Task>
  void run(const Task& task) const {
    parallel_for(
        ranges_.count(), threads_,
        [&](std::int64_t index, int slot) { task(ranges_[index], slot); }, cycles_);
  }

 private:
  Partition ranges_;
  double cycles_ = 0;
  std::int64_t multiple_ = 1;
  int threads_ = 1;
};

}  // namespace headrace::cpu
