#include <cmath>
#include <concepts>
#include <limits>

#include "base/data_types.h"
#include "cpu/narrow_casts.h"
#include "cpu/narrow_float.h"
#include "cpu/plain_loops.h"
#include "cpu/simd/pointwise.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

template <class T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// A double that rounds to a 16-bit float as `value` itself would. A 64-bit integer that is too
/// long for a double keeps one bit to say whether any of the dropped ones was set.
template <class T>
double without_rounding(T value) {
  if constexpr (std::integral<T> && sizeof(T) == 8) {
    if (std::abs(static_cast<double>(value)) >= 0x1p53) {
      constexpr T dropped = 0x7ff;
      value = (value & ~dropped) | ((value & dropped) != 0 ? dropped + 1 : 0);
    }
  }
  return static_cast<double>(value);
}

template <std::integral To, std::floating_point From>
To saturate(From value) {
  using Limits = std::numeric_limits<To>;

  if (std::isnan(value)) {
    return 0;
  }
  if (value <= static_cast<From>(Limits::min())) {
    return Limits::min();
  }
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
}

template <class From, class To>
To cast(From value) {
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

template <class Visitor>
TileRoutine visit_type(DataType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DataType::float16:
      return visitor(Float16(0));
    case DataType::bfloat16:
      return visitor(BFloat16(0));
    default:
      return visit_native_type(dtype, visitor);
  }
}

}  // namespace

TileRoutine cast_routine(DataType from, DataType to) {
  if (is_narrow(from) || is_narrow(to)) {
    return narrow_cast_routine(from, to);
  }
  if (const TileRoutine routine = simd::cast_routine(from, to)) {
    return routine;
  }
  return visit_type(from, [to]<class From>(From /*zero*/) {
    return visit_type(
        to, []<class To>(To /*zero*/) -> TileRoutine { return plain_loop<cast<From, To>>; });
  });
}

}  // namespace headrace::cpu
