#include "runtime/executor_pool.h"

namespace headrace {
namespace {

/// An executor that this many calls have passed over was made for a burst of callers that has
/// ended, and its arena should go back.
constexpr std::uint64_t calls_before_retiring = 64;

}  // namespace

std::unique_ptr<Executor> ExecutorPool::take() {
  std::unique_lock lock(mutex_);

  if (idle_.empty()) {
    // With a place kept for each executor, giving one back cannot fail.
    idle_.reserve(++executor_count_);
    lock.unlock();
    return std::make_unique<Executor>(loaded_);
  }

  std::unique_ptr<Executor> executor = std::move(idle_.back().executor);
  idle_.pop_back();
  return executor;
}

void ExecutorPool::give_back(std::unique_ptr<Executor> executor) noexcept {
  std::unique_ptr<Executor> retired;
  const std::scoped_lock lock(mutex_);

  idle_.push_back({std::move(executor), ++call_count_});

  if (call_count_ - idle_.front().since_call > calls_before_retiring) {
    retired = std::move(idle_.front().executor);
    idle_.erase(idle_.begin());
    --executor_count_;
  }
}

}  // namespace headrace
