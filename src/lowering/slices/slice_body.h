#pragma once

#include "lowering/slices/slicing.h"

namespace headrace {

/// A region as the scope around it has lowered it, on whole tensors.
struct PlainRegion {
  const SliceRegion& region;

  /// Those of its members that slices are to compute.
  std::span<const CutNode> members;

  const FlatMap<const Node*, ConvertedNode>& converted;
  const LoweredValues& values;
};

struct Slices {
  Handle<bool> is_sliced;

  /// Each value that is used outside the region, and the tensor that the slices fill.
  std::vector<std::pair<const Value*, TensorHandle>> outputs{};
};

/// Converts the members once more, into a closure within `scope`, and emits the kernels that plan
/// and run its slices.
Slices emit_slices(Emitter& emit, ScopeId scope, const PlainRegion& plain);

}  // namespace headrace
