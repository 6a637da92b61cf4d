#pragma once

#include "ops/pointwise/term.h"
#include "primitives/nbits_matmul.h"

namespace headrace {

/// `input` times a matrix of that depth, whose weights stay quantized. The last three have the
/// types and shapes that `pack_blocks_primitive` takes.
Term multiply_by_blocks(const Term& input, const BlockFormat& format, std::int64_t depth,
                        const Term& numbers, const Term& scales, const Term& zero_points);

}  // namespace headrace
