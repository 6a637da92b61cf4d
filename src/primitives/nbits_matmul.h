#pragma once

#include <cstdint>

#include "primitives/pointwise.h"

// Products with weights that stay quantized. Each column is cut into blocks along the depth, and a
// weight is `(number - zero_point) * scale` in float32, with its block's zero point and scale.

namespace headrace {

struct BlockFormat {
  /// Of a number: 2, 4 or 8.
  std::int64_t bits = 4;

  /// The numbers in a block, which fill whole words of 32 bits.
  std::int64_t block_size = 32;

  std::int64_t numbers_per_word() const { return 32 / bits; }

  std::int64_t words_per_block() const { return block_size / numbers_per_word(); }

  /// What a column takes for a block: the numbers, the scale and the zero point.
  std::int64_t bytes_per_block() const { return 4 * words_per_block() + 5; }
};

/// Stores weights the way the device's block matmul reads them.
///
/// Inputs: the numbers as dense uint8 [columns, bytes], of whole blocks, with the low bits of a
/// byte first; float32 scales [columns, blocks]; and uint8 zero points of that shape. The last two
/// have any strides.
/// Output: uint8 [columns, blocks * bytes_per_block], in the layout that the kernel's
/// `stored_layout` chooses.
inline constexpr Primitive<BlockFormat> pack_blocks_primitive{"pack_blocks"};

struct NBitsMatMulParameters {
  BlockFormat format;
  PointwiseProgram epilogue;
};

/// Inputs: dense float32 [rows..., depth]; a result of `pack_blocks`, in its stored layout, whose
/// last block may reach past the depth; then the epilogue's operands.
/// Output: float32 [rows..., columns].
inline constexpr Primitive<NBitsMatMulParameters> nbits_matmul_primitive{"nbits_matmul",
                                                                         &cost_of_matrix_product};

}  // namespace headrace
