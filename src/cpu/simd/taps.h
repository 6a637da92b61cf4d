#pragma once

#include <cstdint>
#include <span>

#include "cpu/tile.h"

namespace headrace::cpu::simd {

/// The loops of resizing, along one row.
struct TapRoutines {
  /// `target[i] += weight * source[i]`.
  void (*multiply_add)(std::int64_t count, float weight, const float* source, float* target);

  /// `target[i]` is the sum over taps of `weights[tap][i] * source[indices[tap][i]]`. The extent is
  /// that of the two tables.
  void (*interpolate)(Extent extent, const std::int32_t* indices, const float* weights,
                      const float* source, float* target);

  /// `target[i] = source[indices[i]]` for elements of four bytes, where each index is the one
  /// before it or one more.
  void (*repeat)(std::span<const std::int32_t> indices, const float* source, float* target);
};

/// Those of the active instruction set.
const TapRoutines& tap_routines();

}  // namespace headrace::cpu::simd
