#pragma once

#include <cstdint>
#include <span>

#include "cpu/simd/multiply.h"
#include "cpu/tile.h"
#include "primitives/pointwise.h"

// The loops that are compiled once for each instruction set. Each function here returns those of
// the active one; a kernel asks when it is prepared, and keeps the answer.

namespace headrace::cpu::simd {

/// These work on each of several dense rows. The output may be the input.
struct RowRoutines {
  void (*softmax)(Extent extent, const ConstTile& input, const Tile& output);
  void (*log_softmax)(Extent extent, const ConstTile& input, const Tile& output);

  /// A softmax in place that stops before the division, and gives the reciprocal of each sum.
  /// That of a row whose softmax is NaN is not finite: NaN, or infinity where Highway takes the
  /// lowest finite number for the largest of negative infinities.
  void (*softmax_numerators)(Extent extent, const Tile& rows, float* reciprocals);

  void (*normalize)(Extent extent, const ConstTile& input, const Tile& output, float epsilon,
                    bool centered);
};

const RowRoutines& row_routines();

}  // namespace headrace::cpu::simd
