#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace headrace {

/// An axis that may have been merged with its neighbours: an index along `axis` is
/// `(outer * size + position) * inner + rest`. This is how an axis is followed through a Reshape.
struct AxisPart {
  std::size_t axis = 0;
  Dim size;
  Dim inner = 1;

  static AxisPart whole(const Value* value, std::size_t axis) {
    return {axis, (*value->facts.shape)[axis]};
  }

  bool is_whole(const Value* value) const { return (*value->facts.shape)[axis] == size; }

  friend bool operator==(const AxisPart&, const AxisPart&) = default;
};

/// Whether an axis of that size may have positions to tell apart.
inline bool has_several(const Dim& size) {
  return size != 0 && size != 1;
}

/// For each of a node's inputs, a part, or nothing if all of the input bears on each position.
using InputParts = std::vector<std::optional<AxisPart>>;

/// Whether the ranks of the node's inputs and outputs are all known.
bool has_ranks(const Node& node);

/// Whether the links to that axis of the first output hold for the same axis of the others, scalars
/// aside.
bool has_twins(const Node& node, std::size_t axis);

/// Where the positions of a part of the node's first output come from. One of size 1 is broadcast.
/// There is no result if the node mixes positions.
std::optional<InputParts> trace_back(const Node& node, const AxisPart& part);

/// Where the positions of a part of that input may go in the first output.
std::optional<AxisPart> trace_forward(const Node& node, std::size_t input, const AxisPart& part);

}  // namespace headrace
