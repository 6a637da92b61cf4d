#pragma once

#include "rewrite/liveness/axis_parts.h"

// The one backward analysis of liveness. A *source* is a node that reads only some positions along
// an axis of an input. If all who read a node's results want the same positions, and it treats
// positions apart, it is *narrow*, and wants no more than those of its own inputs.

namespace headrace {

/// Only some positions are read.
struct Demand {
  /// Which ones, by a number that the rules give meaning to.
  std::size_t set = 0;

  AxisPart part;

  friend bool operator==(const Demand&, const Demand&) = default;
};

/// How a narrow node reads one input.
struct Read {
  enum class Kind : std::uint8_t {
    /// All of it, for each position, as it does weights.
    shared,

    /// Position by position. The demand passes on to it, along `part`.
    aligned,

    /// The same once it has been broadcast, so it is computed whole.
    broadcast,
  };

  Kind kind = Kind::shared;
  AxisPart part{};
};

using Reads = std::vector<Read>;

/// What tells one kind of demand from another.
class DemandRules {
 public:
  /// What a node that is not narrow reads of that input, if not everything.
  virtual std::optional<Demand> source(const Node& node, std::size_t input) = 0;

  /// Nothing if the node cannot be narrow.
  virtual std::optional<Reads> pass(const Node& node, const Demand& demand) = 0;

 protected:
  ~DemandRules() = default;
};

class Liveness {
 public:
  struct NarrowNode {
    Node* node = nullptr;
    Demand demand;
    Reads reads;
  };

  Liveness(Graph& graph, DemandRules& rules);

  /// In the graph's order.
  const std::vector<NarrowNode>& narrow_nodes() const { return narrow_nodes_; }

  /// Whether all of it is read.
  bool is_whole(const Value* value) const;

  /// For such a value, a node that is to blame. Null if it is an output of the graph.
  const Node* whole_reader(const Value* value) const { return uses_.at(value).reader; }

 private:
  /// Of all who read a value's elements so far. No demand means everything.
  struct Use {
    std::optional<Demand> demand;
    const Node* reader = nullptr;
  };

  void add_use(const Value* value, const Use& use);
  std::optional<Demand> demand_on(const Node& node) const;

  FlatMap<const Value*, Use> uses_;
  std::vector<NarrowNode> narrow_nodes_;
};

}  // namespace headrace
