#pragma once

#include "graph/graph.h"

namespace headrace {

enum class Matrices : std::uint8_t { as_they_are, transposed };

/// Exporters repeat a head for each query head of its group by expanding a new axis and merging
/// that with the heads, which copies. If `operand` is [batch..., heads * group, rows, columns], or
/// its transpose, and is made so, this gives the view [batch..., heads, group, rows, columns] from
/// before the merge. Else it gives null.
Value* find_repeated_heads(const Value* operand, Matrices matrices);

}  // namespace headrace
