#pragma once

#include <functional>

#include "graph/expansion.h"

// For expansions over tensors [batch, channels, spatial...], whose rank may be unknown at load.

namespace headrace {

/// The numbers of the axes after the channels, as an int64 vector.
Value* spatial_axes(Expansion& node, Value* tensor);

/// A vector with an element for each channel, reshaped so that it broadcasts to `tensor`.
Value* along_channels(Expansion& node, Value* vector, Value* tensor);

/// The norm of the order that the attribute `p` gives. `sum` adds up the powers that it is given.
Value* lp_norm(Expansion& node, Value* value, const std::function<Value*(Value*)>& sum);

}  // namespace headrace
