#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace headrace {

/// A *lane* is a series of steps that run in order. Lane 0 is the thread that walks the program.
/// On the host, logical stream `i` is lane `i`; on another device, it is lane `i + 1`.
inline constexpr std::size_t max_lanes = 8;

/// A moment in a program whose lanes run side by side: how many steps of each have finished.
struct Clock {
  std::array<std::uint32_t, max_lanes> finished{};

  static Clock earliest(Clock left, const Clock& right) {
    for (std::size_t lane = 0; lane < max_lanes; ++lane) {
      left.finished[lane] = std::min(left.finished[lane], right.finished[lane]);
    }
    return left;
  }

  static Clock latest(Clock left, const Clock& right) {
    for (std::size_t lane = 0; lane < max_lanes; ++lane) {
      left.finished[lane] = std::max(left.finished[lane], right.finished[lane]);
    }
    return left;
  }

  /// A partial order: of two moments on unrelated lanes, neither has reached the other.
  bool has_reached(const Clock& other) const {
    // Without an early exit, this is one vector comparison.
    unsigned lanes_behind = 0;
    for (std::size_t lane = 0; lane < max_lanes; ++lane) {
      lanes_behind += finished[lane] < other.finished[lane] ? 1 : 0;
    }
    return lanes_behind == 0;
  }
};

/// When a buffer is in use.
struct Lifetime {
  /// What is sure to have finished when the buffer is first written.
  Clock start;

  /// What must have finished before its memory is free again.
  Clock end;

  bool ends_before(const Lifetime& other) const { return other.start.has_reached(end); }

  void extend(const Lifetime& other) {
    start = Clock::earliest(start, other.start);
    end = Clock::latest(end, other.end);
  }
};

}  // namespace headrace
