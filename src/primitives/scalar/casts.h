#pragma once

#include <cmath>
#include <concepts>
#include <limits>

#include "headrace/data_type.h"
#include "primitives/scalar/narrow_float.h"

// `Function::cast` on one element.

namespace headrace::scalar {

template <class T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// A double that rounds to a 16-bit float as `value` itself would. A 64-bit integer that is too
/// long for a double keeps one bit to say whether any of the dropped ones was set.
template <class T>
HOST_DEVICE double without_rounding(T value) {
  if constexpr (std::integral<T> && sizeof(T) == 8) {
    if (std::abs(static_cast<double>(value)) >= 0x1p53) {
      constexpr T dropped = 0x7ff;
      value = (value & ~dropped) | ((value & dropped) != 0 ? dropped + 1 : 0);
    }
  }
  return static_cast<double>(value);
}

template <std::integral To, std::floating_point From>
HOST_DEVICE To saturate(From value) {
  using Limits = std::numeric_limits<To>;

  // One test serves nearly all numbers.
  if (Limits::is_signed && std::abs(value) < static_cast<From>(Limits::max())) [[likely]] {
    return static_cast<To>(value);
  }
  if (std::isnan(value)) {
    return 0;
  }
  if (value <= static_cast<From>(Limits::min())) {
    return Limits::min();
  }
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
}

template <class From, class To>
HOST_DEVICE To cast(From value) {
  if constexpr (std::same_as<From, To>) {
    return value;
  } else if constexpr (Half<From>) {
    return cast<double, To>(static_cast<double>(value));
  } else if constexpr (Half<To>) {
    return To(without_rounding(value));
  } else if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// clang-format off

/// Calls `visit(T())`, where `T` holds an element of `dtype`. For a narrow type that is a byte.
template <class Visitor>
HOST_DEVICE auto visit_type(DataType dtype, const Visitor& visit) {
  switch (dtype) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    case DataType::boolean:  return visit(bool());
    case DataType::int8:     return visit(std::int8_t());
    case DataType::int16:    return visit(std::int16_t());
    case DataType::int32:    return visit(std::int32_t());
    case DataType::int64:    return visit(std::int64_t());
    case DataType::uint16:   return visit(std::uint16_t());
    case DataType::uint32:   return visit(std::uint32_t());
    case DataType::uint64:   return visit(std::uint64_t());
    case DataType::float16:  return visit(Float16());
    case DataType::bfloat16: return visit(BFloat16());
    case DataType::float32:  return visit(float());
    case DataType::float64:  return visit(double());
    default:                 return visit(std::uint8_t());
    // NOLINTEND(bugprone-branch-clone)
  }
}

/// Calls `visit` with the format of a narrow type. Returns false for any other type.
template <class Visitor>
HOST_DEVICE bool visit_narrow_format(DataType dtype, const Visitor& visit) {
  switch (dtype) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    case DataType::float8_e4m3fn:   visit(FloatFormat<4, 3, Specials::nan>());           break;
    case DataType::float8_e4m3fnuz: visit(FloatFormat<4, 3, Specials::unsigned_zero>()); break;
    case DataType::float8_e5m2:     visit(FloatFormat<5, 2, Specials::ieee>());          break;
    case DataType::float8_e5m2fnuz: visit(FloatFormat<5, 2, Specials::unsigned_zero>()); break;
    case DataType::float6_e2m3fn:   visit(FloatFormat<2, 3, Specials::none>());          break;
    case DataType::float6_e3m2fn:   visit(FloatFormat<3, 2, Specials::none>());          break;
    case DataType::float4_e2m1fn:   visit(FloatFormat<2, 1, Specials::none>());          break;
    case DataType::float8_e8m0fnu:  visit(PowerOfTwo());                                 break;
    case DataType::int4:            visit(NarrowInteger<4, true>());                     break;
    case DataType::uint4:           visit(NarrowInteger<4, false>());                    break;
    case DataType::int2:            visit(NarrowInteger<2, true>());                     break;
    case DataType::uint2:           visit(NarrowInteger<2, false>());                    break;
    default:                        return false;
    // NOLINTEND(bugprone-branch-clone)
  }
  return true;
}

// clang-format on

}  // namespace headrace::scalar
