#pragma once

#include "primitives/scalar/math.h"

namespace headrace {

/// A total order, with NaN above every number, as NumPy sorts.
template <class T>
bool ranks_below(T left, T right) {
  if constexpr (std::is_floating_point_v<T>) {
    return left < right || (scalar::is_nan(right) && !scalar::is_nan(left));
  } else {
    return left < right;
  }
}

}  // namespace headrace
