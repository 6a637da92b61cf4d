#pragma once

#include <cstdint>

#include "cpu/tile.h"

namespace headrace::cpu::simd {

/// One tap of a window, for a run of neighbouring outputs (columns) in each of several channels
/// (rows). Strides count floats.
struct TapRun {
  Extent extent;

  const float* source = nullptr;
  std::int64_t source_stride = 0;

  /// From one column of the source to the next.
  std::int64_t step = 1;

  float* target = nullptr;
  std::int64_t target_stride = 0;

  /// One for each row. Only `multiply_add` reads them.
  const float* weights = nullptr;
  std::int64_t weight_stride = 0;
};

using TapRoutine = void (*)(const TapRun& run);

struct TapRoutines {
  /// Each of these combines the source into the target.
  TapRoutine copy;
  TapRoutine add;
  TapRoutine multiply_add;
  TapRoutine maximum;

  /// `target[i]` is the sum over taps of `weights[tap][i] * source[indices[tap][i]]`. The extent is
  /// that of the two tables.
  void (*interpolate)(Extent extent, const std::int32_t* indices, const float* weights,
                      const float* source, float* target);
};

/// Those of the active instruction set.
const TapRoutines& tap_routines();

}  // namespace headrace::cpu::simd
