#pragma once

#include "base/elements.h"
#include "ops/shape/axes.h"

// Arithmetic on whole runs of sizes, for expansions that must hold for any rank. It costs nothing
// in a warm call.

namespace headrace {

/// The sizes from axis `first` up to `last`, as a vector.
inline Term sizes_of(Expansion& node, Value* value, std::int64_t first = 0,
                     std::int64_t last = max_rank) {
  return {node, node.apply("Shape", {value}, {{"start", first}, {"end", last}})};
}

/// A zero among the sizes means zero.
inline Term reshaped(Expansion& node, Value* value, const std::vector<AxisSize>& sizes) {
  return {node, node.apply("Reshape", {value, size_list(node, sizes)}, {{"allowzero", 1}})};
}

/// A vector, shaped to broadcast along that axis of `like`.
inline Term along_axis(Expansion& node, Value* vector, Value* like, std::int64_t axis) {
  if (axis == -1) {
    return {node, vector};
  }
  Value* later_axes =
      sizes_of(node, sizes_of(node, like, std::min<std::int64_t>(axis, max_rank) + 1));
  Value* ones = node.apply("Expand", {node.integers({1}), later_axes});
  return reshaped(node, vector, {sizes_of(node, vector), ones});
}

/// Each element's index along that axis, shaped to broadcast to `value`.
inline Term positions_along(Expansion& node, Value* value, std::int64_t axis) {
  return along_axis(node, count_to(size_along({node, value}, axis)), value, axis);
}

}  // namespace headrace
