#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace headrace {

inline constexpr std::size_t max_logical_streams = 8;

/// A moment in a program whose streams run side by side: how many steps of each have finished.
struct Clock {
  std::array<std::uint32_t, max_logical_streams> finished{};

  static Clock earliest(Clock left, const Clock& right) {
    for (std::size_t stream = 0; stream < max_logical_streams; ++stream) {
      left.finished[stream] = std::min(left.finished[stream], right.finished[stream]);
    }
    return left;
  }

  static Clock latest(Clock left, const Clock& right) {
    for (std::size_t stream = 0; stream < max_logical_streams; ++stream) {
      left.finished[stream] = std::max(left.finished[stream], right.finished[stream]);
    }
    return left;
  }

  /// A partial order: of two moments on unrelated streams, neither has reached the other.
  bool has_reached(const Clock& other) const {
    // Without an early exit, this is one vector comparison.
    unsigned streams_behind = 0;
    for (std::size_t stream = 0; stream < max_logical_streams; ++stream) {
      streams_behind += finished[stream] < other.finished[stream] ? 1 : 0;
    }
    return streams_behind == 0;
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
