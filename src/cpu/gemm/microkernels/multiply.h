#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "cpu/gemm/microkernels/left_rows.h"
#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/tiles/prefetch.h"
#include "cpu/tiles/tile.h"
#include "headrace/data_type.h"

// Operands are made of *words* of 32 bits, which pass as floats. A word of a panel is one float32
// weight, or the bfloat16 weights of two neighbouring steps of the depth, the first in its low
// half.

namespace headrace::cpu::simd {

/// `result = left * panel`, for any number of rows and one panel's columns. Strides count words.
struct PanelProduct {
  Extent extent;

  /// The rows of the panel.
  std::int64_t depth = 0;

  /// Float32 rows, or what the micro-kernel's `Rounding` has made of them.
  LeftRows left;

  /// Dense rows, each of the columns rounded up to whole vectors.
  const float* panel = nullptr;

  float* result = nullptr;
  std::int64_t result_stride = 0;

  /// Added to the product in turn. Their rows are dense, and one may be the result itself.
  std::span<const ConstTile> addends;

  /// Follows the addends.
  PostOps post_ops;

  Prefetch upcoming;

  /// If the result and the steps' operands are not in the cache: each tile asks for their rows this
  /// far past its own, while it makes its sums.
  std::optional<std::int64_t> result_lead;
};

/// How float32 operands become those of a bfloat16 product. Both round to nearest, with ties to
/// even.
struct Rounding {
  /// Zeros fill the depth up to a multiple of this many steps.
  std::int64_t step_multiple;

  /// The steps that share a word of the left operand.
  std::int64_t steps_per_left_word;

  /// Makes the left operand dense, zeros included. It may overwrite a vector past them.
  void (*round_rows)(Extent extent, const LeftRows& rows, float* words, std::int64_t word_stride);

  /// Makes a panel's rows from twice as many steps, which are dense and of whole vectors. The last
  /// step may lack its partner.
  void (*pair_steps)(Extent extent, const float* steps, float* words);
};

/// Of any micro-kernel.
inline constexpr std::int64_t most_panel_columns = 64;

/// One way to multiply. An element's sum has one order, wherever the element lies.
struct MicroKernel {
  std::string_view name;
  std::int64_t lanes;

  /// The part of the result that is held in registers. That of a narrower panel may be taller.
  std::int64_t tile_rows;
  std::int64_t panel_columns;

  void (*multiply)(const PanelProduct& product);

  /// Null for float32.
  const Rounding* rounding = nullptr;

  /// Whether it needs a `MatrixUnit` in use, and a left operand of whole tiles to read.
  bool uses_matrix_unit = false;
};

/// The one for float32.
const MicroKernel& micro_kernel();

/// Those for bfloat16 that this processor can run with the active instruction set, the fastest
/// first.
std::span<const MicroKernel> bfloat16_micro_kernels();

inline const MicroKernel& micro_kernel_for(DataType operands) {
  return operands == DataType::bfloat16 ? bfloat16_micro_kernels().front() : micro_kernel();
}

}  // namespace headrace::cpu::simd
