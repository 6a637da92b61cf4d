#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "headrace/tensor.h"

// Work on the elements of a tensor in the CPU's memory, whatever their type.

namespace headrace {

/// A contiguous copy that shares no memory with `tensor`, which may be a sequence or none too.
Tensor clone(const Tensor& tensor);

/// A vector of a contiguous array's elements at those positions. One outside the array gives the
/// element at `filler`, or without that a zero. Strings still refer to their text.
Tensor take_elements(const Tensor& array, std::span<const std::int64_t> positions,
                     const void* filler = nullptr);

/// An input for timing. Floats are seeded noise from 0 to 1. Integers and booleans are all 1, which
/// is a valid index, token and mask for most models.
Tensor sample_tensor(DataType dtype, const Shape& shape);

/// Four texts for people: an array's minimum, mean and maximum, and its first few elements. None
/// for an empty array.
std::vector<std::string> summarize_elements(const Tensor& tensor);

}  // namespace headrace
