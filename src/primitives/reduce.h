#pragma once

#include <cstdint>
#include <limits>

#include "primitives/primitive.h"

namespace headrace {

/// Over no elements these give 0, NaN (0 for integers), 1, the lowest value and the highest value
/// (infinities for floats). A maximum or minimum is NaN if any element is.
enum class Reduction : std::uint8_t { sum, mean, product, maximum, minimum };

/// What a reduction starts from.
template <class T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;

  switch (reduction) {
    case Reduction::product:
      return T(1);
    case Reduction::maximum:
      return Limits::has_infinity ? T(-Limits::infinity()) : Limits::lowest();
    case Reduction::minimum:
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    default:
      return T(0);
  }
}

/// Input: any strides, of float32, float64 or an integer type; also boolean for maximum and
/// minimum. Output: the same type and rank, with size 1 along each axis to reduce.
inline constexpr Primitive<Reduction> reduce_primitive{"reduce"};

}  // namespace headrace
