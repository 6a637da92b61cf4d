#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <type_traits>

#include "primitives/pointwise.h"

// Products with weights that stay quantized. Each column is cut into blocks along the depth, and a
// weight is `(number - zero_point) * scale` in float32, with its block's zero point and scale.

namespace headrace {

struct BlockFormat {
  /// Of a number: 2, 4 or 8.
  std::int64_t bits = 4;

  /// The numbers in a block, which fill whole words of 32 bits.
  std::int64_t block_size = 32;

  /// Without them, each is the middle of the numbers' range.
  bool has_zero_points = true;

  /// Float32, or a type of 16 bits that holds every scale exactly. Those of a model that was
  /// trained in 16 bits mostly fit, which makes blocks of 32 nibbles a tenth smaller.
  DataType scale_type = DataType::float32;

  /// Lowering packs equal weights once if their parameters have equal bytes, so none is left unset.
  std::array<std::uint8_t, 6> padding{};

  std::int64_t default_zero_point() const { return std::int64_t{1} << (bits - 1); }

  std::int64_t numbers_per_word() const { return 32 / bits; }

  std::int64_t words_per_block() const { return block_size / numbers_per_word(); }

  std::int64_t scale_bytes() const { return scale_type == DataType::float32 ? 4 : 2; }

  /// What a column takes for a block, beside its numbers.
  std::int64_t parameter_bytes() const { return scale_bytes() + (has_zero_points ? 1 : 0); }

  std::int64_t bytes_per_block() const { return 4 * words_per_block() + parameter_bytes(); }

  auto operator<=>(const BlockFormat&) const = default;  // NOLINT(modernize-use-nullptr)
};

static_assert(std::has_unique_object_representations_v<BlockFormat>);

/// Stores weights the way the device's block matmul reads them.
///
/// Inputs: the numbers as dense uint8 [columns, bytes], of whole blocks, with the low bits of a
/// byte first; float32 scales [columns, blocks]; and uint8 zero points of that shape, if the format
/// has them. The last two have any strides. Output: uint8 [columns, blocks * bytes_per_block], in
/// the layout that the kernel's `stored_layout` chooses.
///
/// All may have one more axis in front, for several matrices. The stored layout then begins with
/// it.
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

/// The steps of the depth that share a scale when rows are quantized.
inline constexpr std::int64_t quantized_row_block = 32;

/// The same, but each block of a row is first rounded to int8, with its largest number as 127. If a
/// number is not finite, its row's results are NaN. The weights' blocks are whole blocks of the
/// rows. Only for a device that has fast integer products.
inline constexpr Primitive<NBitsMatMulParameters> quantizing_nbits_matmul_primitive{
    "quantizing_nbits_matmul", &cost_of_matrix_product};

struct NBitsGatherParameters {
  BlockFormat format;
  std::int64_t columns;
};

/// Dequantizes some columns, so that an embedding table and a product can share their weights.
///
/// Inputs: a result of `pack_blocks`, in its stored layout; and dense int32 or int64 indices, which
/// are as for `gather`.
/// Output: float32 [indices..., depth], of whole blocks.
inline constexpr Primitive<NBitsGatherParameters> nbits_gather_primitive{"nbits_gather"};

}  // namespace headrace
