#pragma once

#include "rewrite/liveness/sequences.h"
#include "rewrite/matching/replacement.h"

namespace headrace {

/// Whether a node that reads its inputs so can run on ragged rows, whose dead ones hold anything.
bool can_be_ragged(const Node& node, const AxisPart& tokens, const Reads& reads);

/// Writes the narrow nodes of one sequence again, on packed rows. All packed values have the sizes
/// of `live` for samples and tokens.
class PackedRegion {
 public:
  /// `live` is a boolean [samples, tokens].
  PackedRegion(Graph& graph, const Target& target, Insertion& added, Value* live);

  /// Takes the nodes in the graph's order.
  void add(const Liveness::NarrowNode& narrow);

  /// Gives the nodes outside what they read from within.
  void finish(const Sequences& sequences);

 private:
  struct Rows {
    Value* packed = nullptr;
    AxisPart tokens;
  };

  Dims packed_shape(Dims shape, std::size_t token_axis) const;
  Value* pack(Insertion& added, Value* value, std::size_t rank, const AxisPart& tokens);
  Value* unpack(Insertion& added, const Value* value, const Rows& rows) const;

  template <InternalOperation Move>
  Term move_rows(Insertion& added, const Term& term, std::size_t token_axis) const;

  Graph& graph_;
  const Target& target_;
  Dims sizes_;
  Value* table_;

  std::vector<Node*> members_;

  /// By the members' outputs. A scalar has no rows, and is only replaced.
  FlatMap<const Value*, Rows> results_;

  /// By a value from outside, and the rank and the axis of tokens that it is read with.
  std::map<std::tuple<const Value*, std::size_t, std::size_t>, Value*> operands_;
};

}  // namespace headrace
