#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// Swaps the last two axes, even if the rank is open. A vector stays as it is.
Term transposed_matrices(const Term& matrices);

}  // namespace headrace
