#pragma once

#include "graph/graph.h"
#include "primitives/pointwise.h"

namespace headrace {

/// Tells a mask from the other things that an attention may do to its scores. Which keys it hides
/// is left to each call, so no exporter's way to spell one needs to be known.
class MaskReader {
 public:
  /// Whether the program only adds to a score or replaces it, in a way that varies from key to key,
  /// and may do so by `hiding_distance`.
  bool can_hide_keys(const PointwiseProgram& scores, std::span<Value* const> operands);

 private:
  bool may_be_huge(const Value* operand, bool is_scaled);

  /// Layers share their masks.
  std::map<std::pair<const Value*, bool>, bool> is_huge_;
};

}  // namespace headrace
