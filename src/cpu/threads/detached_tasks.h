#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <utility>

// What streams need of the thread pool, besides `parallel_for`.

namespace headrace::cpu {

/// The threads of one call that has several streams. Their detached tasks and parallel loops draw
/// on one allowance of workers, and the caller takes part in any of them while it waits.
class Team : public std::enable_shared_from_this<Team> {
 public:
  /// While it lives, what this thread does is the team's work.
  class Membership {
   public:
    explicit Membership(Team* team) : before_(std::exchange(of_this_thread, team)) {}

    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;

    ~Membership() { of_this_thread = before_; }

   private:
    Team* before_;
  };

  explicit Team(int threads) : spare_workers_(threads - 1) {}

  /// The calling thread's, or null.
  static Team* current() { return of_this_thread; }

 private:
  friend class Pool;

  static inline thread_local Team* of_this_thread = nullptr;

  std::atomic<int> spare_workers_;
};

/// Work for one thread, which whoever posts it does not wait for.
class DetachedTask {
 public:
  virtual ~DetachedTask() = default;

  virtual void run() noexcept = 0;

 private:
  friend class Pool;

  // Guarded by the pool's mutex.
  const class Pool* posted_in_ = nullptr;
  std::shared_ptr<Team> team_;
  std::shared_ptr<DetachedTask> next_;
};

/// Has the detached task run once, unless it is posted already. One of a team runs if a worker is
/// idle, or else when the team's caller waits. Any other stands for a caller of its own, and gets a
/// thread even if that takes a new one.
void post(const std::shared_ptr<DetachedTask>& detached, const std::shared_ptr<Team>& team);

/// Throws `Error` if the pool has no worker and cannot start one.
void require_worker();

/// Does nothing if a thread has taken it.
void withdraw(const DetachedTask& detached);

/// Works for the calling thread's team, if any, until `counter` reaches `target` or time is up.
/// Returns whether it did. Whoever raises the counter must then call `wake_waiters`.
bool help_until(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                std::chrono::steady_clock::time_point deadline);

void wake_waiters();

}  // namespace headrace::cpu
