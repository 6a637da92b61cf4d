#pragma once

#include <span>

#include "lowering/emit/conversion.h"

namespace headrace {

using LoweredValues = FlatMap<const Value*, LoweredValue>;

/// A node as one scope has converted it.
struct ConvertedNode {
  std::vector<LoweredValue> inputs;
  std::optional<HaloParameters> halo;

  /// Whether it may be converted again for a slice. One that writes in place may not.
  bool can_repeat = true;

  std::shared_ptr<const StepOrigin> origin{};
};

/// Follows the conversion of a scope's nodes, and gives each region a second form when its last
/// node has passed: a plan of slices, a closure, and a kernel that runs the one by the other. From
/// then on the region's outputs are *choices* between the two forms.
class RegionSlicer {
 public:
  /// `nodes` are the scope's, in order. Members that are not among them are left out.
  RegionSlicer(Emitter& emit, ScopeId scope, LoweredValues& values,
               std::span<const SliceRegion> regions, std::span<const Node* const> nodes);

  /// For each node that is converted in this scope, once its outputs are among the values.
  void add(const Node& node, ConvertedNode converted);

  /// For each of the scope's nodes, converted or not.
  void pass(const Node& node);

 private:
  /// The members that slices compute, and the views after them.
  struct Members {
    std::vector<CutNode> sliced;
    std::vector<const Node*> views;
  };

  std::optional<Members> choose_members(const SliceRegion& region) const;
  void add_slices(const SliceRegion& region);
  void view_choices(const std::vector<const Node*>& views);

  Emitter& emit_;
  ScopeId scope_;
  LoweredValues& values_;

  /// Those of all regions, and of them, those that have been converted.
  FlatSet<const Node*> members_;
  FlatMap<const Node*, ConvertedNode> converted_;

  /// By their last node. An inner region comes before the one around it.
  FlatMap<const Node*, std::vector<const SliceRegion*>> endings_;
};

}  // namespace headrace
