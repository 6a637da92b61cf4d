#pragma once

#include <cstdint>

#include "headrace/data_type.h"

namespace headrace {

/// Shallower sums wait for memory whatever their operands are. They also include the outer product
/// of positions and frequencies in a rotary embedding, which rounding would ruin.
inline constexpr std::int64_t least_rounded_depth = 32;

/// The type that both operands are rounded to, in a float32 sum of `depth` products. `precision` is
/// the model's: float32, bfloat16, on a GPU float16, or int8, which only a matmul by weights has.
constexpr DataType operand_type(DataType precision, std::int64_t depth) {
  return depth >= least_rounded_depth && precision != DataType::int8 ? precision
                                                                     : DataType::float32;
}

/// Whether a convolution's groups, each of so many channels and filters, may share vectors as those
/// of a depthwise one do. It then stays float32: bfloat16 only speeds up products of matrices.
constexpr bool has_narrow_groups(std::int64_t groups, std::int64_t channels, std::int64_t filters) {
  return (groups > 1 || filters == 1) && channels <= filters && filters <= 16;
}

/// So few filters would leave half a vector empty. They are faster in float32, which has a method
/// for them.
constexpr bool has_few_filters(std::int64_t filters) {
  return filters <= 8;
}

}  // namespace headrace
