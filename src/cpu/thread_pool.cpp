#include "cpu/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace headrace::cpu {
namespace {

using namespace std::chrono_literals;

/// Waking a thread takes tens of microseconds, so it stays awake across the serial kernels between
/// two parallel ones. For most of that time it yields, in case another thread needs its processor.
constexpr auto time_before_yielding = 20us;
constexpr auto time_before_sleeping = 400us;

void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Returns false when it is time to sleep instead.
template <class Condition>
bool spin_until(const Condition& condition) {
  if (condition()) {
    return true;
  }

  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > time_before_sleeping) {
      return false;
    }
    if (waited > time_before_yielding) {
      std::this_thread::yield();
    } else {
      pause_processor();
    }
  }
  return true;
}

/// One call of `parallel_for`. It lives on the caller's stack.
struct Job {
  detail::TaskFunction function;
  const void* context;
  std::int64_t count;

  // Guarded by the pool's mutex.
  int free_slots;
  Job* next_open = nullptr;

  std::atomic<std::int64_t> next_index = 0;
  std::atomic<int> workers_inside = 0;

  std::atomic<bool> failed = false;
  std::exception_ptr error;

  void run_tasks(int slot) noexcept {
    try {
      for (std::int64_t index = next_index++; index < count; index = next_index++) {
        function(context, index, slot);
      }
    } catch (...) {
      next_index = count;
      if (!failed.exchange(true)) {
        error = std::current_exception();
      }
    }
  }
};

class Pool {
 public:
  void run(Job& job) {
    open(job);
    job.run_tasks(0);
    close(job);

    const auto is_finished = [&] { return job.workers_inside == 0; };
    if (!spin_until(is_finished)) {
      std::unique_lock lock = acquire();
      ++sleeping_callers_;
      job_finished_.wait(lock, is_finished);
      --sleeping_callers_;
    }
  }

 private:
  /// The mutex is held for nanoseconds, so sleeping on it would cost far more than the wait.
  std::unique_lock<std::mutex> acquire() {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!spin_until([&] { return lock.try_lock(); })) {
      lock.lock();
    }
    return lock;
  }

  /// The link that points to `job` in the list of open jobs, or else the list's last link.
  Job*& link_to(const Job* job) {
    Job** link = &first_open_;
    while (*link != nullptr && *link != job) {
      link = &(*link)->next_open;
    }
    return *link;
  }

  void open(Job& job) {
    std::unique_lock lock = acquire();
    start_workers(wanted_workers_ + job.free_slots);
    link_to(nullptr) = &job;
    wanted_workers_ += job.free_slots;

    const int to_wake = std::min(job.free_slots, sleeping_workers_);
    lock.unlock();
    for (int woken = 0; woken < to_wake; ++woken) {
      job_opened_.notify_one();
    }
  }

  /// No worker joins the job after this.
  void close(Job& job) {
    const std::unique_lock lock = acquire();
    if (job.free_slots > 0) {
      wanted_workers_ -= job.free_slots;
      link_to(&job) = job.next_open;
    }
  }

  void start_workers(int wanted) {
    while (workers_ < std::min(most_workers_, busy_workers_ + wanted)) {
      try {
        std::thread([this] { work(); }).detach();
        ++workers_;
      } catch (const std::system_error&) {
        // The system allows no more threads. Callers do the work themselves.
        most_workers_ = workers_;
      }
    }
  }

  [[noreturn]] void work() {
    pthread_setname_np(pthread_self(), "headrace");
    const auto is_wanted = [this] { return wanted_workers_ > 0; };

    while (true) {
      const bool saw_job = spin_until(is_wanted);
      std::unique_lock lock = acquire();

      if (first_open_ != nullptr) {
        join(*first_open_, std::move(lock));
      } else if (!saw_job) {
        // Even if the job that wakes it is over by then, it spins again, ready for the next.
        ++sleeping_workers_;
        job_opened_.wait(lock);
        --sleeping_workers_;
      }
    }
  }

  void join(Job& job, std::unique_lock<std::mutex> lock) {
    const int slot = job.free_slots--;
    if (job.free_slots == 0) {
      first_open_ = job.next_open;
    }
    --wanted_workers_;
    ++busy_workers_;
    ++job.workers_inside;
    lock.unlock();

    job.run_tasks(slot);

    // The job may be gone as soon as its count reaches zero.
    --busy_workers_;
    if (--job.workers_inside == 0 && sleeping_callers_ > 0) {
      lock.lock();
      job_finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable job_finished_;

  /// The jobs that have a free slot, oldest first.
  Job* first_open_ = nullptr;

  int most_workers_ = available_threads() - 1;
  int workers_ = 0;
  int sleeping_workers_ = 0;
  std::atomic<int> busy_workers_ = 0;
  std::atomic<int> sleeping_callers_ = 0;

  /// The free slots of all open jobs. Idle workers spin on it, so it has a cache line to itself.
  alignas(cache_line_bytes) std::atomic<int> wanted_workers_ = 0;
};

/// Never destroyed, so that an exit finds nothing to wait for and takes nothing from a running
/// call.
std::atomic<Pool*> process_pool = nullptr;

/// A child has none of its parent's workers, and the mutex may be held. It abandons that pool.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { process_pool = nullptr; });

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

void detail::run_on_pool(std::int64_t count, int threads, TaskFunction function,
                         const void* context) {
  const auto helpers = static_cast<int>(std::min<std::int64_t>(threads, count)) - 1;
  Job job{.function = function, .context = context, .count = count, .free_slots = helpers};
  pool().run(job);

  if (job.error) {
    std::rethrow_exception(job.error);
  }
}

}  // namespace headrace::cpu
