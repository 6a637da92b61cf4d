#pragma once

#include "headrace/elements.h"

namespace headrace::tools {

/// The elements of a contiguous tensor.
std::vector<double> to_numbers(const Tensor& tensor);

/// One of them, with enough digits to tell it from any other.
std::string format_exactly(const Tensor& tensor, std::size_t offset);

/// The array itself if it is contiguous. Throws `InputError` for one that the CPU cannot read, and
/// for anything but an array.
Tensor contiguous(const Tensor& array);

}  // namespace headrace::tools
