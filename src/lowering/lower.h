#pragma once

#include <array>
#include <map>

#include "graph/graph.h"
#include "lowering/registries.h"
#include "runtime/program.h"

namespace headrace {

/// Some nodes of a graph, in order, with the values that they are given and asked for. Constants
/// need not be among the inputs.
struct Region {
  std::vector<const Node*> nodes;
  std::vector<const Value*> inputs;
  std::vector<NamedValue> outputs;

  static Region whole(const Graph& graph);
};

/// Per stage, how many steps run each kernel.
using KernelCounts = std::array<std::map<std::string, std::size_t>, stage_count>;

/// Lowers a region to a program that no longer needs the graph. Adds its kernels, and those of the
/// programs nested in it, to `counts` unless that is null.
///
/// Where a shape depends on data, the node and all that follows from it become a nested program,
/// to which that data is an input that is part of its plans' keys.
Program lower(const Region& region, const Target& target, KernelCounts* counts = nullptr);

}  // namespace headrace
