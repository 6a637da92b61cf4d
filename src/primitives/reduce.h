#pragma once

#include <cstdint>

#include "primitives/primitive.h"

namespace headrace {

/// Over no elements these give 0, NaN (0 for integers), 1, the lowest value and the highest value
/// (infinities for floats). A maximum or minimum is NaN if any element is.
enum class Reduction : std::uint8_t { sum, mean, product, maximum, minimum };

/// Input: any strides, of float32, float64 or an integer type; also boolean for maximum and
/// minimum. Output: the same type and rank, with size 1 along each axis to reduce.
inline constexpr Primitive<Reduction> reduce_primitive{"reduce"};

}  // namespace headrace
