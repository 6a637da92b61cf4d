#pragma once

#include <cstdint>

#include "primitives/primitive.h"

// Primitives that move elements of any type without reading their values.

namespace headrace {

/// Input: any strides. Output: as many elements, written densely in row-major order, whatever the
/// output's own shape.
///
/// When input and output have one address, the plan has put the elements in place already, and the
/// kernel does nothing.
inline constexpr Primitive<NoParameters> copy_primitive{"copy"};

struct AxisParameters {
  /// Counts from the end when negative.
  std::int64_t axis = 0;
};

/// Inputs: the pieces, with any strides. Output: the pieces joined along the axis, stored as a
/// dense tensor with its axes in any order, or as a part of one.
///
/// A piece whose address is that of its place in the output is there already, and is skipped.
inline constexpr Primitive<AxisParameters> concatenate_primitive{"concatenate"};

/// Inputs: data with any strides, and dense int32 or int64 indices, which count from the end when
/// negative. An index out of range is an `InputError` that gives it and the range.
/// Output: the data's shape, with the axis replaced by the shape of the indices.
inline constexpr Primitive<AxisParameters> gather_primitive{"gather", &cost_of_gather};

}  // namespace headrace
