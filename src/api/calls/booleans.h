#pragma once

#include "headrace/tensor.h"

// Kernels take a boolean for a byte of 0 or 1. A caller's may be any byte, as those of a picture of
// one bit are when NumPy gets them from Pillow.

namespace headrace {

/// Whether a value on the host holds booleans that are neither 0 nor 1.
bool has_stray_booleans(const Tensor& value);

/// A copy of any value, in which those are 1.
Tensor with_normal_booleans(const Tensor& value);

}  // namespace headrace
