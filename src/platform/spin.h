#pragma once

#include <chrono>
#include <mutex>
#include <thread>

namespace headrace {

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Waking a thread takes tens of microseconds, so it stays awake across the serial kernels between
/// two parallel ones.
inline constexpr std::chrono::microseconds time_before_sleeping(400);

/// Returns false when it is time to sleep instead.
template <class Condition>
bool spin_until(const Condition& condition) {
  // For most of the time it yields, in case another thread needs its processor.
  constexpr std::chrono::microseconds time_before_yielding(20);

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

/// For a mutex that is held for nanoseconds, so that sleeping on it costs far more than the wait.
inline std::unique_lock<std::mutex> acquire(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  if (!spin_until([&] { return lock.try_lock(); })) {
    lock.lock();
  }
  return lock;
}

}  // namespace headrace
