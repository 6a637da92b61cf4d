#pragma once

#include <chrono>

namespace headrace {

/// The steady clock as of the scheduler's last tick, a few milliseconds ago at most. It costs a
/// fifth as much as the exact time.
std::chrono::steady_clock::time_point coarse_now();

}  // namespace headrace
