#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <numbers>
#include <string>
#include <type_traits>

#include "primitives/scalar/host_device.h"

// The pointwise functions on one element, as `primitives/pointwise.h` defines them.

namespace headrace::scalar {

/// The type in which arithmetic on `T` wraps, and is not promoted to a signed `int`.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

/// A GPU's kernel cannot throw, so it looks for this case beforehand.
[[noreturn]] void refuse_division(const std::string& dividend);

template <class T>
HOST_DEVICE bool has_sign(T x) {
  if constexpr (std::floating_point<T>) {
    return std::signbit(x);
  } else {
    return std::less<T>()(x, 0);
  }
}

// clang-format off
template <class T> HOST_DEVICE T add(T x, T y) { return T(Wrapping<T>(x) + Wrapping<T>(y)); }
template <class T> HOST_DEVICE T subtract(T x, T y) { return T(Wrapping<T>(x) - Wrapping<T>(y)); }
template <class T> HOST_DEVICE T multiply(T x, T y) { return T(Wrapping<T>(x) * Wrapping<T>(y)); }
template <class T> HOST_DEVICE T negate(T x) { return T(-Wrapping<T>(x)); }
template <class T> HOST_DEVICE T absolute(T x) { return has_sign(x) ? negate(x) : x; }
template <class T> HOST_DEVICE T relu(T x) { return std::less<T>()(x, 0) ? T(0) : x; }

template <class T> HOST_DEVICE T reciprocal(T x) { return 1 / x; }
template <class T> HOST_DEVICE T square_root(T x) { return std::sqrt(x); }
template <class T> HOST_DEVICE T exponential(T x) { return std::exp(x); }
template <class T> HOST_DEVICE T exponential_minus_one(T x) { return std::expm1(x); }
template <class T> HOST_DEVICE T logarithm(T x) { return std::log(x); }
template <class T> HOST_DEVICE T logarithm_of_one_plus(T x) { return std::log1p(x); }
template <class T> HOST_DEVICE T sine(T x) { return std::sin(x); }
template <class T> HOST_DEVICE T cosine(T x) { return std::cos(x); }
template <class T> HOST_DEVICE T tangent(T x) { return std::tan(x); }
template <class T> HOST_DEVICE T inverse_sine(T x) { return std::asin(x); }
template <class T> HOST_DEVICE T inverse_cosine(T x) { return std::acos(x); }
template <class T> HOST_DEVICE T inverse_tangent(T x) { return std::atan(x); }
template <class T> HOST_DEVICE T sinh(T x) { return std::sinh(x); }
template <class T> HOST_DEVICE T cosh(T x) { return std::cosh(x); }
template <class T> HOST_DEVICE T tanh(T x) { return std::tanh(x); }
template <class T> HOST_DEVICE T inverse_sinh(T x) { return std::asinh(x); }
template <class T> HOST_DEVICE T inverse_cosh(T x) { return std::acosh(x); }
template <class T> HOST_DEVICE T inverse_tanh(T x) { return std::atanh(x); }
template <class T> HOST_DEVICE T erf(T x) { return std::erf(x); }
template <class T> HOST_DEVICE T floor(T x) { return std::floor(x); }
template <class T> HOST_DEVICE T ceil(T x) { return std::ceil(x); }
template <class T> HOST_DEVICE T round(T x) { return std::nearbyint(x); }

template <class T> HOST_DEVICE bool is_nan(T x) { return std::not_equal_to<T>()(x, x); }
template <class T> HOST_DEVICE bool equal(T x, T y) { return x == y; }
template <class T> HOST_DEVICE bool less(T x, T y) { return x < y; }
template <class T> HOST_DEVICE bool less_or_equal(T x, T y) { return x <= y; }

template <class T> HOST_DEVICE T minimum(T x, T y) { return y < x || is_nan(y) ? y : x; }
template <class T> HOST_DEVICE T maximum(T x, T y) { return y > x || is_nan(y) ? y : x; }
template <class T> HOST_DEVICE T select(bool condition, T x, T y) { return condition ? x : y; }

template <class T> HOST_DEVICE T bitwise_not(T x) { return T(~x); }
template <class T> HOST_DEVICE T bitwise_and(T x, T y) { return T(x & y); }
template <class T> HOST_DEVICE T bitwise_or(T x, T y) { return T(x | y); }
template <class T> HOST_DEVICE T bitwise_xor(T x, T y) { return T(x ^ y); }

HOST_DEVICE inline bool logical_not(bool x) { return !x; }
HOST_DEVICE inline bool logical_and(bool x, bool y) { return x && y; }
HOST_DEVICE inline bool logical_or(bool x, bool y) { return x || y; }
HOST_DEVICE inline bool logical_xor(bool x, bool y) { return x != y; }

// clang-format on

template <class T>
HOST_DEVICE T shift_left(T x, T y) {
  return Wrapping<T>(y) < sizeof(T) * 8 ? T(Wrapping<T>(x) << y) : T(0);
}

template <class T>
HOST_DEVICE T shift_right(T x, T y) {
  return Wrapping<T>(y) < sizeof(T) * 8 ? T(x >> y) : T(has_sign(x) ? -1 : 0);
}

template <class T>
HOST_DEVICE T gelu(T x) {
  return x * (std::erfc(-x / T(std::numbers::sqrt2)) / 2);
}

template <class T>
HOST_DEVICE T sign(T x) {
  return is_nan(x) ? x : T(int{less(T(0), x)} - int{less(x, T(0))});
}

template <class T>
HOST_DEVICE T sigmoid(T x) {
  const T decay = std::exp(-std::abs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

template <class T>
HOST_DEVICE T gelu_tanh(T x) {
  return x * sigmoid(std::sqrt(8 / T(std::numbers::pi)) * (x + T(0.044715) * x * x * x));
}

template <class T>
HOST_DEVICE T divide(T x, T y) {
  if constexpr (std::integral<T>) {
    if (y == 0) {
#ifndef __CUDA_ARCH__
      refuse_division(std::to_string(x));
#endif
      return 0;
    }
    // The lowest value over -1 would trap.
    if (std::signed_integral<T> && y == T(-1)) {
      return negate(x);
    }
  }
  return T(x / y);
}

template <class T>
HOST_DEVICE T remainder(T x, T y) {
  if constexpr (std::floating_point<T>) {
    return std::fmod(x, y);
  } else {
    return subtract(x, multiply(divide(x, y), y));
  }
}

template <class T>
HOST_DEVICE T modulo(T x, T y) {
  const T rest = remainder(x, y);
  if constexpr (std::floating_point<T>) {
    if (rest == 0) {
      return std::copysign(rest, y);
    }
  }
  return rest != 0 && less(rest, T(0)) != less(y, T(0)) ? add(rest, y) : rest;
}

template <class T>
HOST_DEVICE T power(T base, T exponent) {
  if constexpr (std::floating_point<T>) {
    return std::pow(base, exponent);
  } else {
    if (has_sign(exponent)) {
      base = divide(T(1), base);
    }

    // After that division the base is -1, 0 or 1, for which only the exponent's parity counts.
    T result = 1;
    for (auto bits = std::make_unsigned_t<T>(exponent); bits != 0; bits >>= 1) {
      result = (bits & 1) != 0 ? multiply(result, base) : result;
      base = multiply(base, base);
    }
    return result;
  }
}

}  // namespace headrace::scalar
