#pragma once

#include <cstdint>

#include "cpu/gemm/microkernels/multiply.h"
#include "primitives/nbits_matmul.h"

namespace headrace::cpu::simd {

/// Weights that are quantized in blocks, as wide as a panel of the `MicroKernel`.
///
/// A block is a row of scales, perhaps a row of zero points with a byte each, and then rows of
/// words, each of which holds a column's next numbers from the low bits up. Zeros fill every row to
/// the panel's full width.
struct BlockPanel {
  BlockFormat format;

  /// The block at which the depth begins.
  const std::byte* blocks = nullptr;
};

struct NBitsMicroKernel {
  /// Writes the floats of a `PanelProduct::panel`. The extent's rows are steps of the depth.
  void (*dequantize)(const BlockPanel& panel, Extent extent, float* floats);

  /// For a panel's full width and up to this many rows, `multiply` gives the bits of `dequantize`
  /// and the `MicroKernel` without storing a weight. It ignores the product's own panel and what is
  /// upcoming.
  std::int64_t most_rows;
  void (*multiply)(const BlockPanel& panel, const PanelProduct& product);
};

/// That of the active instruction set.
const NBitsMicroKernel& nbits_micro_kernel();

}  // namespace headrace::cpu::simd
