#pragma once

#include <optional>

#include "graph/graph.h"

namespace headrace {

/// Exporters repeat a head for each query head of its group by expanding a new axis and merging
/// that with the heads. The merge is a copy, but what comes before it is a view.
struct RepeatedHeads {
  Value* expanded = nullptr;

  /// Whether the last two axes change places after `expanded` is reshaped.
  bool is_transposed = false;
};

/// Nothing unless `operand` is sure to be made so, by any chain of reshapes and transposes.
std::optional<RepeatedHeads> find_repeated_heads(const Value* operand);

}  // namespace headrace
