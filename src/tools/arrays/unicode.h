#pragma once

#include "headrace/tensor.h"

// NumPy's strings: UTF-32 of one width, filled up with zeros. As a tensor they are uint32, with a
// last axis for the characters.

namespace headrace::tools {

/// Both take a contiguous tensor, and throw `InputError` for what the other form cannot hold.
Tensor from_utf32(const Tensor& characters);
Tensor to_utf32(const Tensor& strings);

}  // namespace headrace::tools
