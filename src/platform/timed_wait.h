#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace headrace {

/// As `signal.wait_until`, but the clock's last moment stands for no deadline. A build for a glibc
/// before 2.30 converts a deadline to the wall clock, where that moment would overflow.
template <class Condition>
bool wait_on(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
             std::chrono::steady_clock::time_point deadline, const Condition& condition) {
  if (deadline != std::chrono::steady_clock::time_point::max()) {
    return signal.wait_until(lock, deadline, condition);
  }

  signal.wait(lock, condition);
  return true;
}

}  // namespace headrace
