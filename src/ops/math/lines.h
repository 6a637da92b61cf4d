#pragma once

#include "base/checkpoint.h"
#include "base/layout.h"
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

  /// Calls `visit` with the offset of each line, and of the same line in a tensor whose lines have
  /// `other_length` elements. Where those are empty, there is nothing to visit.
  template <class Visitor>
  void for_each(std::int64_t other_length, const Visitor& visit) const {
    Pacer pacer;
    for (std::int64_t block = 0; block < outer && other_length > 0; ++block) {
      for (std::int64_t lane = 0; lane < stride; ++lane) {
        pacer.advance(length);
        visit(block * length * stride + lane, block * other_length * stride + lane);
      }
    }
  }
};

}  // namespace headrace
