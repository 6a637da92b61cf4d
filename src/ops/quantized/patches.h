#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// What each window of the node's convolution sees, as one row, with zeros for the padding: from
/// int16 [batch, channels, positions...] to [batch, groups, windows..., a filter's weights].
Term patches_of(const Term& input, const Term& weights);

}  // namespace headrace
