#pragma once

#include <array>
#include <span>

#include "cpu/gemm/microkernels/nbits_multiply.h"

// Products of a `BlockPanel` with rows that are quantized in blocks too. Each block's sum is exact,
// and is then scaled and added in float32.

namespace headrace::cpu::simd {

/// One block of a row. A word of the weights gives four numbers at a time, one from each of its
/// bytes, so the row's numbers are in that order too.
struct RowBlock {
  std::array<std::int8_t, quantized_row_block> numbers;
  float scale;

  /// The sum of the numbers, negated. A weight's zero point is multiplied by it.
  std::int32_t negated_sum;
};

struct NBitsDots {
  /// Makes each row of floats into `RowBlock`s, for weights of so many bits. Zeros fill the last.
  void (*quantize_rows)(Extent extent, const ConstTile& rows, std::int64_t bits,
                        const Tile& blocks);

  /// The product's rows are those blocks, and its depth counts steps. It ignores the product's own
  /// panel, and does not accumulate.
  void (*multiply)(const BlockPanel& panel, const PanelProduct& product);
};

/// Those that this processor can run with the active instruction set, the fastest first. All give
/// the same bits. There is one wherever an `IntegerMicroKernel` outruns floats.
std::span<const NBitsDots> nbits_dots();

}  // namespace headrace::cpu::simd
