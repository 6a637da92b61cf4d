#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// What FusedConv computes, from the node's attributes and inputs, but with these weights.
Term fused_convolution(const Term& weights);

}  // namespace headrace
