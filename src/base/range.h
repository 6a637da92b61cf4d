#pragma once

#include <cstdint>

namespace headrace {

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t next_multiple(std::int64_t value, std::int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Neighbouring indices.
struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }

  static Range between(std::int64_t first, std::int64_t end) { return {first, end - first}; }

  friend bool operator==(const Range&, const Range&) = default;
};

}  // namespace headrace
