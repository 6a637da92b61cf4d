#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// The squared distance from each row of one matrix to each row of another. It sums the squares of
/// differences: as a product it would be faster, but near points would get noise.
Term squared_distances(const Term& rows, const Term& others);

}  // namespace headrace
