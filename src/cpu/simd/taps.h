#pragma once

#include <cstdint>
#include <span>

#include "cpu/plane_strides.h"
#include "cpu/tile.h"
#include "primitives/window.h"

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

/// Some output rows of some planes of a pool with two axes.
struct PoolBlock {
  WindowAxis height;
  WindowAxis width;
  Range planes;
  Range rows;

  /// Of plane 0.
  const float* input = nullptr;
  float* output = nullptr;
  PlaneStrides strides;
};

using PoolRoutine = void (*)(const PoolBlock& block);

using TapRoutine = void (*)(const TapRun& run);

struct TapRoutines {
  /// Each of these combines the source into the target.
  TapRoutine add;
  TapRoutine multiply_add;
  TapRoutine maximum;

  /// `target[i]` is the sum over taps of `weights[tap][i] * source[indices[tap][i]]`. The extent is
  /// that of the two tables.
  void (*interpolate)(Extent extent, const std::int32_t* indices, const float* weights,
                      const float* source, float* target);

  /// `target[i] = source[indices[i]]` for elements of four bytes, where each index is the one
  /// before it or one more.
  void (*repeat)(std::span<const std::int32_t> indices, const float* source, float* target);

  /// Each row of the target takes its elements in turn from the same row of `even` and of `odd`.
  /// The extent is that of either.
  void (*interleave)(Extent extent, const ConstTile& even, const ConstTile& odd,
                     const Tile& target);

  /// Takes the maximum of all taps in registers. Null if there is none for such a window.
  PoolRoutine (*maximum_pool)(const Window& window);
};

/// Those of the active instruction set.
const TapRoutines& tap_routines();

}  // namespace headrace::cpu::simd
