#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "headrace/shape.h"

namespace headrace {

/// The positions from `first` up to `end`.
struct Reach {
  std::int64_t first = 0;
  std::int64_t end = 0;

  bool is_empty() const { return first == end; }
};

/// What `as_strided` takes from a row of elements: index `i` is at `offset + dot(i, strides)`.
struct StridedView {
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;

  /// From its lowest position to just past its highest. Throws `InputError` if it is malformed or
  /// a position overflows.
  Reach reach() const;

  /// Throws `InputError` unless all of it lies within that many elements. The result has zeros for
  /// the numbers that select nothing, which may be anything here, so that none of its own exceeds
  /// the count.
  StridedView checked(std::int64_t element_count) const;
};

/// A shape or strides from a list of any length. Throws `InputError` if it is too long.
PerAxis<std::int64_t> to_axes(std::span<const std::int64_t> numbers, std::string_view role);

}  // namespace headrace
