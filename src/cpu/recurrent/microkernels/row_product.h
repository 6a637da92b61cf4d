#pragma once

#include <cstdint>

namespace headrace::cpu::simd {

/// Multiplies one row by several whole panels at once. With a single panel, a row has too few sums
/// to keep the multiply-add units busy, and waits for each. The bits are those of `MicroKernel`.
struct RowMicroKernel {
  std::int64_t panel_count;

  /// The panels lie one after another, and each has `depth` rows.
  void (*multiply)(const float* row, std::int64_t depth, const float* panels, float* result);
};

/// That of the active instruction set.
RowMicroKernel row_micro_kernel();

}  // namespace headrace::cpu::simd
