#pragma once

#include "rewrite/matching/replacement.h"

// What both of liveness's rewrites do: they write each narrow node again, for other sizes, and
// leave the old one to die.

namespace headrace {

/// Whether `narrowed` can write the node for inputs of other sizes.
bool can_narrow(const Node& node);

/// Adds the node again, on these inputs. Its first output is to have that shape, so an operand that
/// states sizes is written anew.
std::vector<Value*> narrowed(Insertion& added, const Node& node, std::vector<Value*> inputs,
                             const Dims& shape);

/// Broadcasts a term to `size` along one axis.
Term repeated_along(Insertion& added, const Term& term, std::size_t axis, const Dim& size);

}  // namespace headrace
