#pragma once

#include <algorithm>

#include "base/layout.h"
#include "base/range.h"
#include "graph/shapes.h"

namespace headrace {

/// A dense tensor seen as lines along one axis, whose elements are `stride` apart.
struct Lines {
  std::int64_t outer = 0;
  std::int64_t length = 0;
  std::int64_t stride = 0;

  Lines(const Shape& shape, std::int64_t axis) {
    const auto* along = shape.begin() + resolve_axis(axis, shape.size());
    outer = element_count({shape.begin(), along});
    length = *along;
    stride = element_count({along + 1, shape.end()});
  }

  std::int64_t count() const { return outer * stride; }

  /// Where a line begins in a tensor that has lines of that length, and is otherwise the same.
  std::int64_t offset(std::int64_t line, std::int64_t other_length) const {
    return stride == 1 ? line * other_length
                       : line / stride * other_length * stride + line % stride;
  }

  /// Calls `visit` with each run of at most so many lines that lie side by side.
  template <class Visitor>
  void for_each_band(Range lines, std::int64_t most, const Visitor& visit) const {
    for (std::int64_t first = lines.first; first < lines.end();) {
      const std::int64_t beside = stride == 1 ? 1 : stride - first % stride;
      const Range band{first, std::min({most, beside, lines.end() - first})};
      visit(band);
      first = band.end();
    }
  }
};

}  // namespace headrace
