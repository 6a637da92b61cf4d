#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// What each window of the node's convolution sees, as one row: from the bytes [batch, channels,
/// positions...] to [batch, groups, windows..., taps times a group's channels]. `padding` is one
/// such byte.
Term patches_of(const Term& input, const Term& weights, const Term& padding);

}  // namespace headrace
