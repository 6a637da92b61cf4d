#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/definition.h"
#include "graph/inference.h"

namespace headrace {

struct Node;

/// What a node's attributes state about the region that it is in.
struct SliceHints {
  /// Of its first output.
  std::optional<std::int64_t> axis{};

  std::optional<std::int64_t> bytes_per_index{};
  std::optional<std::int64_t> shared_bytes{};

  static SliceHints parse(const Definition& definition);
};

/// A node that computes a stretch of one axis at a time.
struct CutNode {
  const Node* node = nullptr;

  /// Of its first output.
  std::size_t axis = 0;

  /// How that input is cut. Null if it is needed whole, or is sure to be broadcast.
  const AxisLink* link_from(std::size_t input) const;

  /// Nothing if that output cannot be cut with the first.
  std::optional<std::size_t> axis_of(std::size_t output) const;

  bool has_link(AxisLink::Kind kind) const;
};

/// Whether the node gives a table of ragged rows, or reads one.
bool touches_row_table(const Node& node);

/// Whether these hold all or none of each such table's nodes, and cut them by sample.
bool keep_ragged_rows_whole(const std::vector<CutNode>& members);

/// Nodes that can take a slice through all of them. Until its last node, nothing else in the graph
/// reads the data that they make.
struct SliceRegion {
  /// "batch", "rows" where there are halos, or "tokens" for any other axis.
  std::string_view kind;

  /// In the graph's order.
  std::vector<CutNode> members;

  /// Which of the graph's outer regions it is, or lies within.
  std::size_t number = 0;
  bool is_inner = false;

  /// For a batch: the regions among its members that have another axis.
  std::vector<SliceRegion> inner{};

  SliceHints hints{};
};

}  // namespace headrace
