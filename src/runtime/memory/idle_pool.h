#pragma once

#include <memory>
#include <vector>

#include "base/scope_exit.h"
#include "platform/fork.h"

namespace headrace {

/// Objects that each serve one call at a time: as many as there are concurrent calls. Safe from
/// many threads.
template <class T>
class IdlePool {
 public:
  /// An object that is the caller's alone, until the lease ends.
  class Lease {
   public:
    /// If none is idle, one is made from `arguments`.
    template <class... Arguments>
    explicit Lease(IdlePool& pool, const Arguments&... arguments)
        : pool_(pool), object_(pool.take()) {
      if (object_ == nullptr) {
        const ScopeExit if_failed([&] { pool.count_out(object_ == nullptr ? 1 : 0); });
        object_ = std::make_unique<T>(arguments...);
      }
    }

    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ~Lease() { pool_.give_back(std::move(object_)); }

    T& operator*() const { return *object_; }

   private:
    IdlePool& pool_;
    std::unique_ptr<T> object_;
  };

 private:
  /// One that this many calls have passed over was made for a burst of callers that has ended, and
  /// its memory should go back.
  static constexpr std::uint64_t calls_before_retiring = 64;

  struct Idle {
    std::unique_ptr<T> object;
    std::uint64_t since_call = 0;
  };

  std::unique_ptr<T> take() {
    const std::scoped_lock lock(mutex_);

    if (idle_.empty()) {
      // With a place kept for each object, giving one back cannot fail.
      idle_.reserve(++object_count_);
      return nullptr;
    }

    std::unique_ptr<T> object = std::move(idle_.back().object);
    idle_.pop_back();
    return object;
  }

  /// For objects that `take` has counted, and that were never made.
  void count_out(std::size_t count) noexcept {
    const std::scoped_lock lock(mutex_);
    object_count_ -= count;
  }

  void give_back(std::unique_ptr<T> object) noexcept {
    std::unique_ptr<T> retired;
    const std::scoped_lock lock(mutex_);

    // The calls that are under way have not passed it over.
    const std::size_t under_way = object_count_ - idle_.size() - 1;
    idle_.push_back({std::move(object), ++call_count_ + under_way});

    if (call_count_ > idle_.front().since_call + calls_before_retiring) {
      retired = std::move(idle_.front().object);
      idle_.erase(idle_.begin());
      --object_count_;
    }
  }

  ForkSafeMutex mutex_;

  /// The last one was used last, and is taken first, while its memory is warm.
  std::vector<Idle> idle_;
  std::size_t object_count_ = 0;
  std::uint64_t call_count_ = 0;
};

}  // namespace headrace
