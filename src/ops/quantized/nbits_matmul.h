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

/// Refuses numbers of other than 2, 4 or 8 bits.
void check_weight_bits(std::int64_t bits);

/// A uint8 for each number of that many bits along the last axis.
Term unpack_numbers(const Term& bytes, std::int64_t bits);

/// Whether a product may quantize its rows, as it does anyway with `precision="int8"`.
enum class RowPrecision : std::uint8_t { float32, int8 };

/// What a node's `accuracy_level` allows.
RowPrecision row_precision(const Definition& definition);

/// `input` times the matrix.
Term multiply_by_blocks(const Term& input, const BlockWeights& weights,
                        RowPrecision precision = RowPrecision::float32);

/// Each row times the matrix of its group, as `multiply_groups` has them. The weights have one more
/// axis in front.
Term multiply_groups_by_blocks(const Term& rows, const Term& groups, const BlockWeights& weights,
                               RowPrecision precision);

/// Its columns at those indices. The depth must be whole blocks.
Term gather_from_blocks(const Term& indices, const BlockWeights& weights);

}  // namespace headrace
