#include "cpu/threads/thread_pool.h"

#include <array>
#include <condition_variable>
#include <exception>
#include <span>
#include <system_error>

#include "cpu/threads/detached_tasks.h"
#include "headrace/error.h"
#include "platform/fork.h"
#include "platform/spin.h"
#include "platform/threads.h"
#include "platform/timed_wait.h"

namespace headrace::cpu {
namespace {

using Lock = std::unique_lock<std::mutex>;

/// Each stream with work to do has a thread, so that a long call on one holds up no other. Past
/// this many they take turns, which bounds the stacks and arenas that a flood of streams can claim.
constexpr int most_callers = 256;

/// Jobs wake a worker only once they add up to this. In a virtual machine, one came 70 µs after it
/// was called, and calling it made a streaming model 57 µs slower, which is half of this much work.
constexpr double least_waking_cycles = 300'000;

/// The threads of one job. Each takes a cache line of the caller's stack.
constexpr int most_slots = 256;

}  // namespace

/// The neighbouring tasks that one slot begins with.
struct alignas(cache_line_bytes) Share {
  std::int64_t next;
  std::int64_t end;

  /// Guarded by the pool's mutex.
  bool has_thread;

  /// `end` or more if none is left. Looking first leaves the line in its owner's cache.
  std::int64_t take() {
    const std::atomic_ref counter(next);
    return counter.load() < end ? counter++ : end;
  }
};

/// One call of `parallel_for`. It lives on the caller's stack. All that a worker reads is in its
/// first cache line, since fetching one from another core can take a tenth of a brief job.
struct alignas(cache_line_bytes) Job {
  detail::TaskFunction function;
  const void* context;
  Share* shares;
  Team* team;
  StopSource* stop_source;

  int slots;
  std::atomic<int> workers_inside = 0;

  // Guarded by the pool's mutex.
  Job* next_open = nullptr;
  int free_slots = slots - 1;

  std::atomic<bool> failed = false;
  double cycles;
  std::exception_ptr error;

  /// The one that this thread had in its last job if that is free, and so the same part of a
  /// tensor.
  int take_slot() {
    thread_local int slot = 1;
    while (slot >= slots || shares[slot].has_thread) {
      slot = slot % (slots - 1) + 1;
    }
    shares[slot].has_thread = true;
    --free_slots;
    return slot;
  }

  /// Its own share, and then what is left of the others.
  void run_tasks(int slot) noexcept {
    try {
      for (int turn = 0; turn < slots; ++turn) {
        Share& share = shares[(slot + turn) % slots];

        for (std::int64_t index = share.take(); index < share.end; index = share.take()) {
          // When the caller stops, the workers find no more tasks.
          if (slot == 0 && index > 0) {
            checkpoint();
          }
          function(context, index, slot);
        }
      }
    } catch (...) {
      for (Share& share : std::span(shares, slots)) {
        std::atomic_ref(share.next) = share.end;
      }
      if (!failed.exchange(true)) {
        error = std::current_exception();
      }
    }
  }
};

/// A worker is idle, or a *helper* in some caller's job or detached task, or the *caller* for a
/// detached task without a team. Only helpers are limited by the number of processors.
class Pool {
 public:
  void run(Job& job) {
    open(job);
    job.run_tasks(0);
    close(job);

    const auto is_finished = [&] { return job.workers_inside == 0; };
    if (!spin_until(is_finished)) {
      Lock lock = acquire(mutex_);
      ++sleeping_waiters_;
      progressed_.wait(lock, is_finished);
      --sleeping_waiters_;
    }
  }

  void post(const std::shared_ptr<DetachedTask>& detached, const std::shared_ptr<Team>& team) {
    Lock lock = acquire(mutex_);
    if (std::exchange(detached->posted_in_, this) == this) {
      return;
    }

    detached->team_ = team;
    detached->next_ = nullptr;
    link_to_detached(nullptr) = detached;
    wanted_callers_ += team == nullptr ? 1 : 0;
    offer(1, least_waking_cycles, team.get(), std::move(lock));
  }

  void require_worker() {
    const Lock lock = acquire(mutex_);
    start_workers(1);
    if (workers_ == 0) {
      throw Error("the system allows no more threads, so work cannot be queued");
    }
  }

  void withdraw(const DetachedTask& detached) {
    const Lock lock = acquire(mutex_);
    if (detached.posted_in_ == this) {
      unlink(link_to_detached(&detached));
    }
  }

  bool help_until(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                  std::chrono::steady_clock::time_point deadline) {
    Team* const team = Team::current();
    std::uint64_t declined = 0;
    const auto has_news = [&] { return counter >= target || (team && has_offer(declined)); };

    while (counter < target) {
      const bool saw_news = spin_until(has_news);
      if (counter >= target || std::chrono::steady_clock::now() >= deadline) {
        break;
      }

      Lock lock = acquire(mutex_);
      if (saw_news) {
        declined = take_work(lock, team) ? 0 : offers_.serial.load();
      } else {
        ++sleeping_waiters_;
        wait_on(progressed_, lock, deadline, has_news);
        --sleeping_waiters_;
      }
    }
    return counter >= target;
  }

  void wake_waiters() {
    if (sleeping_waiters_ > 0) {
      const Lock lock = acquire(mutex_);
      progressed_.notify_all();
    }
  }

 private:
  /// The link that points to `job` in the list of open jobs, or else the list's last link.
  Job*& link_to_job(const Job* job) {
    Job** link = &first_open_;
    while (*link != nullptr && *link != job) {
      link = &(*link)->next_open;
    }
    return *link;
  }

  std::shared_ptr<DetachedTask>& link_to_detached(const DetachedTask* detached) {
    std::shared_ptr<DetachedTask>* link = &first_detached_;
    while (*link != nullptr && link->get() != detached) {
      link = &(*link)->next_;
    }
    return *link;
  }

  std::shared_ptr<DetachedTask> unlink(std::shared_ptr<DetachedTask>& link) {
    std::shared_ptr<DetachedTask> detached = std::move(link);
    link = std::move(detached->next_);
    detached->posted_in_ = nullptr;

    --offers_.open;
    wanted_callers_ -= detached->team_ == nullptr ? 1 : 0;
    return detached;
  }

  void open(Job& job) {
    Lock lock = acquire(mutex_);
    link_to_job(nullptr) = &job;
    offer(job.free_slots, job.cycles, job.team, std::move(lock));
  }

  /// No worker joins the job after this.
  void close(Job& job) {
    const Lock lock = acquire(mutex_);
    if (job.free_slots > 0) {
      offers_.open -= job.free_slots;
      link_to_job(&job) = job.next_open;
    }
  }

  /// Whether the work that sleeping workers have missed, with no long pause in it, is worth a wake.
  bool is_worth_waking(double cycles) {
    const auto now = std::chrono::steady_clock::now();
    if (now - std::exchange(last_missed_, now) > time_before_sleeping) {
      missed_cycles_ = 0;
    }
    missed_cycles_ += cycles;
    return missed_cycles_ >= least_waking_cycles;
  }

  /// Sees to it that enough workers are awake for the open offers, `count` of which are new.
  void offer(int count, double cycles, const Team* team, Lock lock) {
    offers_.open += count;
    ++offers_.serial;

    const int new_helpers = team == nullptr ? count : std::min<int>(count, team->spare_workers_);
    const int wanted_helpers = offers_.open - wanted_callers_ - (count - new_helpers);
    const int wanted = std::min(wanted_helpers, most_helpers_ - helpers_) +
                       std::min(wanted_callers_, most_callers - callers_);
    start_workers(helpers_ + callers_ + wanted);

    const int spinning = workers_ - helpers_ - callers_ - sleeping_workers_;
    const int lacking = std::min(wanted - spinning, sleeping_workers_);
    const int to_wake = lacking > 0 && is_worth_waking(cycles) ? lacking : 0;
    if (team != nullptr && sleeping_waiters_ > 0) {
      progressed_.notify_all();
    }

    lock.unlock();
    for (int woken = 0; woken < to_wake; ++woken) {
      offered_.notify_one();
    }
  }

  void start_workers(int wanted) {
    try {
      for (; workers_ < wanted; ++workers_) {
        std::thread([this] { work(); }).detach();
      }
    } catch (const std::system_error&) {
      // The system allows no more threads. Callers do their own work.
      most_helpers_ = std::min(most_helpers_, workers_);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next job tries again
    }
  }

  /// A thread that found nothing that it may take waits for the next offer, not for any.
  bool has_offer(std::uint64_t declined) const {
    return offers_.open > 0 && offers_.serial != declined;
  }

  [[noreturn]] void work() {
    name_this_thread("headrace");
    std::uint64_t declined = 0;

    while (true) {
      const bool saw_offer = spin_until([&] { return has_offer(declined); });
      Lock lock = acquire(mutex_);

      if (take_work(lock, nullptr)) {
        declined = 0;
        continue;
      }

      declined = offers_.serial;
      if (!saw_offer) {
        // Even if the job that wakes it is over by then, it spins again, ready for the next.
        ++sleeping_workers_;
        offered_.wait(lock);
        --sleeping_workers_;
      }
    }
  }

  /// Does one detached task or takes part in one job, and lets go of the lock if it does. `member`
  /// is the team of a thread that is waiting, which takes only that team's work; a worker has none.
  bool take_work(Lock& lock, Team* member) {
    const auto may_help = [&](const Team* team) {
      return member != nullptr
                 ? team == member
                 : helpers_ < most_helpers_ && (team == nullptr || team->spare_workers_ > 0);
    };

    for (auto* link = &first_detached_; *link != nullptr; link = &(*link)->next_) {
      const Team* team = (*link)->team_.get();
      if (team != nullptr ? may_help(team) : member == nullptr && callers_ < most_callers) {
        run_detached(unlink(*link), lock, member == nullptr);
        return true;
      }
    }

    for (Job* job = first_open_; job != nullptr; job = job->next_open) {
      if (may_help(job->team)) {
        join(*job, lock, member == nullptr);
        return true;
      }
    }
    return false;
  }

  void count_helper(Team* team, int change) {
    helpers_ += change;
    if (team != nullptr) {
      team->spare_workers_ -= change;
    }
  }

  void run_detached(const std::shared_ptr<DetachedTask>& detached, Lock& lock, bool is_worker) {
    const std::shared_ptr<Team> team = std::move(detached->team_);
    const auto count = [&](int change) {
      if (team == nullptr) {
        callers_ += change;
      } else if (is_worker) {
        count_helper(team.get(), change);
      }
    };

    count(1);
    lock.unlock();
    const Team::Membership membership(team.get());
    detached->run();
    count(-1);
  }

  void join(Job& job, Lock& lock, bool is_worker) {
    const int slot = job.take_slot();
    if (job.free_slots == 0) {
      link_to_job(&job) = job.next_open;
    }
    --offers_.open;
    ++job.workers_inside;
    count_helper(job.team, is_worker ? 1 : 0);
    lock.unlock();

    const Team::Membership membership(job.team);
    const StopSource::Scope watching(job.stop_source);
    job.run_tasks(slot);

    // The job may be gone as soon as its count reaches zero.
    count_helper(job.team, is_worker ? -1 : 0);
    if (--job.workers_inside == 0) {
      wake_waiters();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable progressed_;

  /// Oldest first: the jobs that have a free slot, and the detached tasks that no thread has taken.
  Job* first_open_ = nullptr;
  std::shared_ptr<DetachedTask> first_detached_;

  int most_helpers_ = available_threads() - 1;
  int workers_ = 0;
  int sleeping_workers_ = 0;
  int wanted_callers_ = 0;
  double missed_cycles_ = 0;
  std::chrono::steady_clock::time_point last_missed_;
  std::atomic<int> helpers_ = 0;
  std::atomic<int> callers_ = 0;
  std::atomic<int> sleeping_waiters_ = 0;

  /// Idle threads spin on this, so it has a cache line to itself.
  struct alignas(cache_line_bytes) Offers {
    /// The detached tasks, and the free slots of all jobs.
    std::atomic<int> open = 0;
    std::atomic<std::uint64_t> serial = 0;
  } offers_;
};

namespace {

/// Never destroyed, so that an exit finds nothing to wait for and takes nothing from a running
/// call.
std::atomic<Pool*> process_pool = nullptr;

/// A child has none of its parent's workers, and the mutex may be held. It abandons that pool.
[[maybe_unused]] const bool pool_survives_forks =
    on_fork({.in_child = [] { process_pool = nullptr; }});

Pool& pool() {
  Pool* existing = process_pool;
  if (existing != nullptr) {
    return *existing;
  }

  auto created = std::make_unique<Pool>();
  return process_pool.compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                       : *existing;
}

}  // namespace

void detail::run_on_pool(std::int64_t count, int threads, double cycles, TaskFunction function,
                         const void* context) {
  const auto slots = static_cast<int>(std::min<std::int64_t>({threads, count, most_slots}));
  std::array<Share, most_slots> shares;

  for (std::int64_t slot = 0, first = 0; slot < slots; first = shares[slot++].end) {
    shares[slot] = {first, first + divide_up(count - first, slots - slot), slot == 0};
  }

  Job job{.function = function,
          .context = context,
          .shares = shares.data(),
          .team = Team::current(),
          .stop_source = StopSource::current(),
          .slots = slots,
          .cycles = cycles};
  pool().run(job);

  if (job.error) {
    std::rethrow_exception(job.error);
  }
}

void post(const std::shared_ptr<DetachedTask>& detached, const std::shared_ptr<Team>& team) {
  pool().post(detached, team);
}

void require_worker() {
  pool().require_worker();
}

void withdraw(const DetachedTask& detached) {
  pool().withdraw(detached);
}

bool help_until(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                std::chrono::steady_clock::time_point deadline) {
  return pool().help_until(counter, target, deadline);
}

void wake_waiters() {
  pool().wake_waiters();
}

}  // namespace headrace::cpu
