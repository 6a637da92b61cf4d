#pragma once

#include "graph/graph.h"
#include "graph/variables.h"
#include "lowering/emit/registries.h"
#include "runtime/program/program.h"

namespace headrace {

/// Some nodes of a graph, in order, with the values that they are given and asked for. Constants
/// need not be among the inputs.
struct GraphPart {
  std::vector<const Node*> nodes{};
  std::vector<const Value*> inputs{};
  std::vector<NamedValue> outputs{};

  /// Those that are read and assigned may grow in place.
  std::span<const VariableUse> variables{};

  /// Those of the graph. Their members that are not among the nodes are left out.
  std::span<const SliceRegion> slice_regions{};

  /// As in `Program`.
  bool is_resident = false;

  static GraphPart whole(const Graph& graph);

  /// Per input, whether a rule reads its elements, which makes them part of a plan's key.
  std::vector<bool> find_key_inputs() const;
};

/// Lowers those nodes to a program that no longer needs the graph.
///
/// Where a shape depends on data, the node and all that follows from it become a nested program,
/// to which that data is an input that is part of its plans' keys.
Program lower(const GraphPart& part, const Target& outer);

}  // namespace headrace
