#pragma once

#include <cstdint>

#include "headrace/data_type.h"

namespace headrace {

/// Shallower sums wait for memory whatever their operands are. They also include the outer product
/// of positions and frequencies in a rotary embedding, which rounding would ruin.
inline constexpr std::int64_t least_rounded_depth = 32;

/// The type that both operands are rounded to, in a float32 sum of `depth` products. `precision` is
/// the model's: float32 or bfloat16.
constexpr DataType operand_type(DataType precision, std::int64_t depth) {
  return depth >= least_rounded_depth ? precision : DataType::float32;
}

}  // namespace headrace
