#pragma once

#include "ops/pointwise/term.h"
#include "primitives/nbits_matmul.h"

namespace headrace {

/// A matrix that stays quantized. The values have the types and shapes that `pack_blocks_primitive`
/// takes, and the zero points are null unless the format has them.
struct BlockWeights {
  BlockFormat format;
  std::int64_t depth;

  Value* numbers;
  Value* scales;
  Value* zero_points;
};

/// Whether a product may quantize its rows, as it does anyway with `precision="int8"`.
enum class RowPrecision : std::uint8_t { float32, int8 };

/// `input` times the matrix.
Term multiply_by_blocks(const Term& input, const BlockWeights& weights,
                        RowPrecision precision = RowPrecision::float32);

/// Its columns at those indices. The depth must be whole blocks.
Term gather_from_blocks(const Term& indices, const BlockWeights& weights);

}  // namespace headrace
