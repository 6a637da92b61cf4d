#pragma once

#include "base/elements.h"
#include "ops/pointwise/term.h"

// Shape arithmetic for expansions. It holds for any rank, and costs nothing in a warm call.

namespace headrace {

/// The sizes from axis `first` up to `last`, as a vector.
inline Term sizes_of(Expansion& node, Value* value, std::int64_t first = 0,
                     std::int64_t last = max_rank) {
  return {node, node.apply("Shape", {value}, {{"start", first}, {"end", last}})};
}

/// One size, as a vector of one element.
inline Term size_along(Expansion& node, Value* value, std::int64_t axis) {
  return {node, node.apply("Gather", {sizes_of(node, value), node.integers({axis})})};
}

inline Value* joined(Expansion& node, std::vector<Value*> vectors) {
  return node.apply("Concat", std::move(vectors), {{"axis", 0}});
}

/// A zero among the sizes means zero.
inline Term reshaped(Expansion& node, Value* value, std::vector<Value*> sizes) {
  return {node, node.apply("Reshape", {value, joined(node, std::move(sizes))}, {{"allowzero", 1}})};
}

/// The integers from 0 up to `count`.
inline Term count_to(Expansion& node, Value* count) {
  return {node, node.apply("Range", {node.scalar(count, 0), count, node.scalar(count, 1)})};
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
  return along_axis(node, count_to(node, size_along(node, value, axis)), value, axis);
}

}  // namespace headrace
