#include "tools/arrays/elements.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/strings.h"
#include "headrace/text.h"
#include "primitives/scalar/narrow_float.h"

namespace headrace::tools {
namespace {

constexpr std::size_t shown_element_count = 6;

template <class T>
std::span<T> elements_as(const Tensor& tensor) {
  return {static_cast<T*>(tensor.data()), static_cast<std::size_t>(tensor.element_count())};
}

/// Calls `visitor` with a span of the elements of a contiguous tensor.
template <class Visitor>
auto visit_elements(const Tensor& tensor, const Visitor& visitor) {
  switch (tensor.dtype()) {
    case DataType::float16:
      return visitor(elements_as<Float16>(tensor));
    case DataType::bfloat16:
      return visitor(elements_as<BFloat16>(tensor));
    default:
      return visit_native_type(tensor.dtype(),
                               [&]<class T>(T) { return visitor(elements_as<T>(tensor)); });
  }
}

template <class T>
std::string format_element(T element) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return fmt::format("'{}'", element);
  } else if constexpr (std::is_integral_v<T>) {
    return fmt::format("{}", element);
  } else {
    return fmt::format("{:.6g}", static_cast<double>(element));
  }
}

template <class T>
std::string format_first(std::span<T> elements) {
  TableRow first;
  for (const T element : elements.first(std::min(elements.size(), shown_element_count))) {
    first.push_back(format_element(element));
  }
  if (first.size() < elements.size()) {
    first.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(first, " "));
}

template <class T>
TableRow summarize(std::span<T> elements) {
  if (elements.empty()) {
    return {};
  }

  T lowest = elements[0];
  T highest = elements[0];
  double sum = 0;

  // A NaN takes over all three figures, as it does in NumPy.
  for (const T element : elements) {
    const auto value = static_cast<double>(element);
    if constexpr (std::is_integral_v<T>) {
      lowest = std::min(lowest, element);
      highest = std::max(highest, element);
    } else {
      lowest = value < static_cast<double>(lowest) || std::isnan(value) ? element : lowest;
      highest = value > static_cast<double>(highest) || std::isnan(value) ? element : highest;
    }
    sum += value;
  }

  return {format_element(lowest), format_element(sum / static_cast<double>(elements.size())),
          format_element(highest), format_first(elements)};
}

}  // namespace

std::vector<double> to_numbers(const Tensor& tensor) {
  return visit_elements(tensor, [](auto elements) {
    std::vector<double> numbers(elements.size());
    std::ranges::transform(elements, numbers.begin(),
                           [](auto element) { return static_cast<double>(element); });
    return numbers;
  });
}

std::string format_exactly(const Tensor& tensor, std::size_t offset) {
  if (tensor.dtype() == DataType::string) {
    return format_element(elements_as<std::string_view>(tensor)[offset]);
  }

  return visit_elements(tensor, [offset]<class T>(std::span<T> elements) {
    using Shown = std::conditional_t<std::is_arithmetic_v<T>, T, double>;
    return fmt::format("{}", static_cast<Shown>(elements[offset]));
  });
}

Tensor contiguous(const Tensor& array) {
  if (!array.is_array()) {
    fail<InputError>("expected an array, but got {}", format_type(array));
  }
  require_on_host(array);
  return array.is_contiguous() ? array : clone(array);
}

}  // namespace headrace::tools

namespace headrace {

Tensor sample_tensor(DataType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  if (dtype == DataType::string) {
    return tensor;
  }

  std::mt19937 random(0);
  std::uniform_real_distribution<double> noise;

  tools::visit_elements(tensor, [&]<class T>(std::span<T> elements) {
    for (T& element : elements) {
      element = static_cast<T>(std::is_integral_v<T> ? 1 : noise(random));
    }
  });
  return tensor;
}

std::vector<std::string> summarize_elements(const Tensor& tensor) {
  const Tensor array = tools::contiguous(tensor);
  if (array.dtype() == DataType::string) {
    return {"", "", "", tools::format_first(array.values<std::string_view>())};
  }
  return tools::visit_elements(array, [](auto elements) { return tools::summarize(elements); });
}

}  // namespace headrace
