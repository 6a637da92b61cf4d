#pragma once

#include "headrace/tensor.h"
#include "text/text.h"

namespace headrace::cli {

/// An input for timing. Floats are seeded noise from 0 to 1. Integers and booleans are all 1, which
/// is a valid index, token and mask for most models.
Tensor sample_tensor(DataType dtype, const Shape& shape);

/// The elements of a contiguous tensor.
std::vector<double> to_numbers(const Tensor& tensor);

/// One of them, with enough digits to tell it from any other.
std::string format_exactly(const Tensor& tensor, std::size_t offset);

/// The minimum, mean and maximum of a contiguous tensor, and its first few elements.
Row summarize(const Tensor& tensor);

}  // namespace headrace::cli
