#pragma once

#include <optional>
#include <string>

#include "headrace/tensor.h"

namespace headrace::cli {

/// How far a value is from its reference.
struct Difference {
  /// The largest over the elements of |actual - expected| / (|expected| + mean |expected|). The
  /// mean keeps the rounding of a sum that cancels from counting as an error. It is infinite where
  /// shapes or integers differ, or only one side is NaN or infinite.
  double error = 0;

  bool is_tolerated = true;

  /// Such as "at [0, 3] it is 1.5, not 2". Empty if the two are equal.
  std::string description{};
};

/// Both are contiguous arrays, sequences of them, or none. By default, the tolerance allows for the
/// rounding of the elements' type.
Difference compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance);

/// Such as "3 of 24 elements, the first at [0, 3]". Nothing if there is no NaN.
std::optional<std::string> find_nans(const Tensor& value);

}  // namespace headrace::cli
