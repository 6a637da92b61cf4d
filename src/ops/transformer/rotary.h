#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// Rotates pairs of elements in `heads` [batch, heads, length, size]. The cosines and sines are
/// [batch, length, pairs], and elements past those pairs stay as they are. A pair is two neighbours
/// if `is_interleaved`, and else one element from each half.
Term rotate(const Term& heads, const Term& cosines, const Term& sines, bool is_interleaved);

}  // namespace headrace
