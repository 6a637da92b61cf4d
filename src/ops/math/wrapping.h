#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

// Scalar arithmetic for host kernels that is defined for every value of every native type.

namespace headrace {

template <class T>
using WrappingType = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
T wrapping_add(T left, T right) {
  return static_cast<T>(static_cast<WrappingType<T>>(+left) + static_cast<WrappingType<T>>(+right));
}

template <class T>
T wrapping_multiply(T left, T right) {
  const auto product = static_cast<WrappingType<T>>(+left) * static_cast<WrappingType<T>>(+right);
  return static_cast<T>(product);
}

template <class T>
bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(value);
  } else {
    return false;
  }
}

/// A total order, with NaN above every number, as NumPy sorts.
template <class T>
bool ranks_below(T left, T right) {
  return left < right || (is_nan(right) && !is_nan(left));
}

}  // namespace headrace
