#pragma once

#include <optional>
#include <string>

#include "headrace/verification.h"

namespace headrace::tools {

/// Both are contiguous arrays, sequences of them, or none. By default, the tolerance allows for the
/// rounding of the elements' type.
Difference compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance);

/// Such as "3 of 24 elements, the first at [0, 3]". Nothing if there is no NaN.
std::optional<std::string> find_nans(const Tensor& value);

}  // namespace headrace::tools
