#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace headrace {

/// For debuggers and profilers. At most 15 characters.
void name_this_thread(const char* name);

/// Sleeps while `word` holds `value`, until a `futex_wake_one` or the deadline. It may also return
/// for no reason. Unlike `std::atomic::wait` it has a deadline, and no state that a fork could
/// tear.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t value,
                std::chrono::steady_clock::time_point deadline);

void futex_wake_one(const std::atomic<std::uint32_t>& word);

}  // namespace headrace
