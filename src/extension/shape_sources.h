#pragma once

#include <string_view>
#include <unordered_map>

#include "graph/import.h"

namespace headrace {

/// Whether the node of the file that was expanded last has an effect.
bool has_added_effect(const Graph& graph, const Origin& origin);

/// Finds the nodes that stay real when everything is mocked: those that make weights, and the
/// arithmetic on sizes that other nodes' shapes come from. It goes by the file's names, which
/// reach into subgraphs and do not depend on the rewrites.
class ShapeSources {
 public:
  /// For each node before it is expanded, since it may bring subgraphs.
  void enter(const ImportedNode& node);

  /// For a node that has just been expanded for real. Returns whether it is one of those.
  bool add(const Graph& graph, const ImportedNode& node, const std::vector<Value*>& outputs);

 private:
  /// What a value follows from. Each kind includes those before it.
  enum class Basis : std::uint8_t { constants, sizes, data };

  Basis basis_of(const ImportedNode& node) const;

  /// Values that are not here follow from data.
  std::unordered_map<std::string_view, Basis> bases_;
};

}  // namespace headrace
