#pragma once

#include "cpu/gemm/microkernels/multiply.h"

namespace headrace::cpu::simd {

/// For a panel of float16 or bfloat16, whose rows are all of `panel_columns`.
struct HalfMicroKernel {
  /// Makes of `extent.rows` steps the panel that `MicroKernel::multiply` reads.
  void (*widen)(const std::byte* halves, Extent extent, float* floats);

  /// The next takes so many rows at most. It widens in registers, and gives the same bits.
  std::int64_t most_rows;
  void (*multiply)(const PanelProduct& product);
};

/// That of the active instruction set.
const HalfMicroKernel& half_micro_kernel(DataType dtype);

}  // namespace headrace::cpu::simd
