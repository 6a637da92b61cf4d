#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/range.h"

namespace headrace::cpu {

inline constexpr std::int64_t float_bytes = sizeof(float);
inline constexpr std::int64_t cache_line_bytes = 64;
inline constexpr std::int64_t line_floats = cache_line_bytes / float_bytes;

constexpr std::int64_t whole_lines(std::int64_t floats) {
  return next_multiple(floats, line_floats);
}

/// A stride for rows of that many floats. With an odd number of cache lines, they do not compete
/// for the same sets.
constexpr std::int64_t odd_lines(std::int64_t floats) {
  return whole_lines(floats) | line_floats;
}

/// The position of an axis that counts from the end when negative.
constexpr std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  return axis < 0 ? rank + axis : axis;
}

/// Cuts a range of the elements of a dense matrix into at most three blocks: the end of a row,
/// whole rows, and the start of a row. Calls `visit(rows, columns)` with each.
template <class Visitor>
void for_each_block(Range elements, std::int64_t width, const Visitor& visit) {
  for (std::int64_t first = elements.first; first < elements.end();) {
    const std::int64_t remaining = elements.end() - first;
    const Range columns{first % width, std::min(width - first % width, remaining)};
    const Range rows{first / width, columns.count == width ? remaining / width : 1};

    visit(rows, columns);
    first += rows.count * columns.count;
  }
}

/// Cuts `total` items into pieces of one size, but for a shorter last one.
class Partition {
 public:
  Partition() = default;

  Partition(std::int64_t total, std::int64_t piece_size)
      : total_(total),
        piece_size_(std::max<std::int64_t>(piece_size, 1)),
        count_(divide_up(total, piece_size_)) {}

  /// At most `count` pieces, as even as they can be with a size that is a multiple of `multiple`.
  static Partition into(std::int64_t count, std::int64_t total, std::int64_t multiple = 1) {
    return {total, next_multiple(divide_up(total, std::max<std::int64_t>(count, 1)), multiple)};
  }

  std::int64_t total() const { return total_; }

  std::int64_t piece_size() const { return piece_size_; }

  std::int64_t count() const { return count_; }

  Range operator[](std::int64_t index) const {
    const std::int64_t first = index * piece_size_;
    return {first, std::min(piece_size_, total_ - first)};
  }

 private:
  std::int64_t total_ = 0;
  std::int64_t piece_size_ = 1;
  std::int64_t count_ = 0;
};

}  // namespace headrace::cpu
