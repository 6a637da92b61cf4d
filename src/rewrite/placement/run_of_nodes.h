#pragma once

#include <functional>
#include <map>

#include "base/hash.h"
#include "graph/graph.h"

namespace headrace {

/// A graph's nodes by position, and what they allow on their own.
class NodeOrder {
 public:
  explicit NodeOrder(const Graph& graph);

  const std::vector<const Node*>& nodes() const { return nodes_; }

  std::size_t position_of(const Node* node) const { return positions_.at(node); }

  /// Whether it has so few edges that searching along them is cheap. No other node is cut.
  static bool is_narrow(const Node& node);

  /// Whether the node can be cut so, and that would not cut its weights.
  bool can_cut(const CutNode& cut) const;

  /// Whether more nodes may join runs. Each counts whether or not its run is kept, so that slicing
  /// adds a bounded time to the load of any graph.
  bool has_room() const;

  void count_join() { ++join_count_; }

 private:
  std::size_t join_count_ = 0;
  std::vector<const Node*> nodes_;
  FlatMap<const Node*, std::size_t> positions_;

  /// The values that depend on the graph's inputs.
  FlatSet<const Value*> varying_;
};

/// The members of one sliced region, while it grows from a seed along the rules' axis links.
class RunOfNodes {
 public:
  using Filter = std::function<bool(const CutNode&)>;

  /// Only nodes that pass the filter join.
  RunOfNodes(NodeOrder& order, const CutNode& seed, Filter filter);

  /// Takes in the readers of its values, in order, up to the first that cannot join.
  void grow_forward();

  /// Takes in the nodes that only it reads.
  void grow_backward();

  /// With halos, a longer run computes more rows twice. So it gives up the last members, down to
  /// where the least data leaves it for the data that it writes.
  void end_where_narrow();

  std::vector<CutNode> members() const;

 private:
  struct Member {
    CutNode cut;

    /// The halos between the run's inputs and here, as a share of the axis.
    double spread = 0;
  };

  const Member* producer_of(const Value* value) const;
  std::optional<std::size_t> axis_of(const Value* value) const;

  std::optional<CutNode> follow(const Node& reader) const;
  bool feeds_only_members(const CutNode& cut) const;
  bool try_add(const CutNode& cut);

  NodeOrder& order_;
  Filter filter_;

  /// By position.
  std::map<std::size_t, Member> members_;

  bool has_halos_ = false;
  bool has_regrouping_ = false;
  double most_rows_ = 0;
};

}  // namespace headrace
