#include "tools/verification/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/layout.h"
#include "headrace/text.h"
#include "tools/arrays/elements.h"

namespace headrace::tools {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// For the 16-bit types, two units in the last place. For the others, about the most that fusions
/// change any value of MiniLM, Magika and the OCR models: 8e-5 with AVX-512, and 1.1e-4 with AVX2.
double default_tolerance(DataType dtype) {
  if (dtype == DataType::bfloat16) {
    return 0x1p-6;
  }
  return dtype == DataType::float16 ? 0x1p-9 : 1e-4;
}

std::string position_of(std::size_t offset, const Shape& shape) {
  return to_string(index_at(static_cast<std::int64_t>(offset), shape));
}

std::string describe_form(const Tensor& value) {
  if (value.is_array()) {
    return to_string(Layout::dense(value.dtype(), value.shape()));
  }
  if (value.is_map()) {
    return format_type(value);
  }
  return value.is_none() ? "none" : "a sequence of " + count_of(value.items().size(), "array");
}

std::string describe_element(const Tensor& actual, const Tensor& expected, std::size_t offset) {
  const std::string position = position_of(offset, expected.shape());
  if (is_narrow(expected.dtype())) {
    return fmt::format("at {} it has other bits", position);
  }
  return fmt::format("at {} it is {}, not {}", position, format_exactly(actual, offset),
                     format_exactly(expected, offset));
}

double mean_magnitude(const std::vector<double>& numbers) {
  double mean = 0;
  for (const double number : numbers) {
    mean += std::isfinite(number) ? std::abs(number) / static_cast<double>(numbers.size()) : 0;
  }
  return mean;
}

double relative_error(double actual, double expected, double typical) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) {
    return 0;
  }
  const bool are_finite = std::isfinite(actual) && std::isfinite(expected);
  return are_finite ? std::abs(actual - expected) / (std::abs(expected) + typical) : infinity;
}

Difference compare_floats(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::vector<double> actual_numbers = to_numbers(actual);
  const std::vector<double> expected_numbers = to_numbers(expected);
  const double typical = mean_magnitude(expected_numbers);

  double largest = 0;
  std::size_t worst = 0;
  for (std::size_t offset = 0; offset < actual_numbers.size(); ++offset) {
    const double error = relative_error(actual_numbers[offset], expected_numbers[offset], typical);
    if (error > largest) {
      largest = error;
      worst = offset;
    }
  }
  return {largest, largest <= tolerance,
          largest == 0 ? "" : describe_element(actual, expected, worst)};
}

std::span<const std::byte> bytes_in(const Tensor& array) {
  return {static_cast<const std::byte*>(array.data()),
          array.element_count() * size_of(array.dtype())};
}

Difference compare_bits(const Tensor& actual, const Tensor& expected) {
  const std::span<const std::byte> bytes = bytes_in(actual);
  const auto first = std::ranges::mismatch(bytes, bytes_in(expected)).in1;
  if (first == bytes.end()) {
    return {};
  }

  const std::size_t offset = (first - bytes.begin()) / size_of(actual.dtype());
  return {infinity, false, describe_element(actual, expected, offset)};
}

Difference compare_strings(const Tensor& actual, const Tensor& expected) {
  const std::span strings = actual.values<std::string_view>();
  const auto first = std::ranges::mismatch(strings, expected.values<std::string_view>()).in1;
  if (first == strings.end()) {
    return {};
  }
  return {infinity, false, describe_element(actual, expected, first - strings.begin())};
}

Difference compare_items(const Tensor& actual, const Tensor& expected,
                         std::optional<double> tolerance) {
  Difference worst;
  for (std::size_t index = 0; index < expected.items().size(); ++index) {
    Difference item = compare(actual.items()[index], expected.items()[index], tolerance);
    if (item.error > worst.error) {
      item.description = fmt::format("in array {}, {}", index, item.description);
      worst = std::move(item);
    }
  }
  return worst;
}

}  // namespace

Difference compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance) {
  if (describe_form(actual) != describe_form(expected)) {
    return {infinity, false,
            fmt::format("it is {}, not {}", describe_form(actual), describe_form(expected))};
  }
  if (expected.is_map()) {
    const Difference keys = compare(actual.map_keys(), expected.map_keys(), tolerance);
    return keys.error > 0 ? keys : compare(actual.map_values(), expected.map_values(), tolerance);
  }
  if (!expected.is_array()) {
    return expected.is_none() ? Difference() : compare_items(actual, expected, tolerance);
  }

  const DataType dtype = expected.dtype();
  if (dtype == DataType::string) {
    return compare_strings(actual, expected);
  }
  return is_floating(dtype)
             ? compare_floats(actual, expected, tolerance.value_or(default_tolerance(dtype)))
             : compare_bits(actual, expected);
}

std::optional<std::string> find_nans(const Tensor& value) {
  if (value.is_map()) {
    return find_nans(value.map_values());
  }
  if (value.is_sequence()) {
    for (std::size_t index = 0; index < value.items().size(); ++index) {
      if (const std::optional<std::string> nans = find_nans(value.items()[index])) {
        return fmt::format("{} of array {}", *nans, index);
      }
    }
  }
  if (!value.is_array() || !is_floating(value.dtype())) {
    return std::nullopt;
  }

  const std::vector<double> numbers = to_numbers(value);
  const auto is_nan = [](double number) { return std::isnan(number); };
  const auto first = std::ranges::find_if(numbers, is_nan);
  if (first == numbers.end()) {
    return std::nullopt;
  }

  return fmt::format("{} of {}, the first at {}", std::ranges::count_if(numbers, is_nan),
                     count_of(numbers.size(), "element"),
                     position_of(first - numbers.begin(), value.shape()));
}

}  // namespace headrace::tools
