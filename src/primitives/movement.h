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

/// How a tensor of indices picks blocks of neighbouring elements out of dense data. For each of the
/// positions, in row-major order, it has one index for each of `sizes`.
struct IndexedBlocks {
  /// The positions, and how far into the data each of their axes moves by itself.
  Shape positions;
  Strides position_strides;

  /// The axes of the data that the indices move along.
  Shape sizes;
  Strides strides;

  std::int64_t block_size = 1;
};

// The host has no kernels for these two, since its operators bring faster ones of their own.

/// Inputs: dense data, and dense int64 indices as for `gather`. Output: the blocks.
inline constexpr Primitive<IndexedBlocks> gather_blocks_primitive{"gather_indexed"};

/// Inputs: the same, then the dense blocks to put there. Where an index repeats, the last counts.
/// Output: the data with those blocks.
inline constexpr Primitive<IndexedBlocks> scatter_blocks_primitive{"scatter"};

}  // namespace headrace
