#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "cpu/gemm/microkernels/finisher.h"
#include "cpu/gemm/microkernels/left_rows.h"
#include "cpu/tiles/prefetch.h"
#include "cpu/tiles/tile.h"
#include "headrace/data_type.h"

// Operands are made of *words* of 32 bits. A word of a panel holds one column's weights for one
// step of the depth as float32, for two neighbouring steps as bfloat16, or for four as bytes. The
// first step is in the low bits.

namespace headrace::cpu::simd {

inline constexpr std::int64_t word_bytes = 4;

/// `result = left * panel`, for any number of rows and one panel's columns.
struct PanelProduct {
  Extent extent;

  /// The rows of the panel.
  std::int64_t depth = 0;

  /// In the form that the micro-kernel reads.
  LeftRows left;

  /// Dense rows of words, each of the columns rounded up to whole vectors.
  const std::byte* panel = nullptr;

  /// Its rows are dense.
  Tile result{};

  /// Whether the product is added to what the result holds. The post-ops follow.
  bool accumulates = false;
  PostOps post_ops;

  Prefetch upcoming;

  /// If the result and the post-ops' operands are not in the cache: each tile asks for their rows
  /// this far past its own, while it makes its sums.
  std::optional<std::int64_t> result_lead;

  /// For a product of bytes.
  const QuantizationTerms* terms = nullptr;
};

/// How float32 operands become those of a bfloat16 product. Both round to nearest, with ties to
/// even.
struct Rounding {
  /// Zeros fill the depth up to a multiple of this many steps.
  std::int64_t step_multiple;

  /// The steps that share a word of the left operand.
  std::int64_t steps_per_left_word;

  /// Makes the left operand dense, zeros included. It may overwrite a vector past them.
  void (*round_rows)(Extent extent, const LeftRows& rows, const Tile& rounded);

  /// Makes a panel's rows from twice as many steps, which are dense and of whole vectors. The last
  /// step may lack its partner.
  void (*pair_steps)(Extent extent, const float* steps, std::byte* words);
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
