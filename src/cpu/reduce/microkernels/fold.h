#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

/// Rows of partial results, each of which is combined with each dense row of its terms in turn, in
/// registers. The bits are those of the function's `TileRoutine`.
struct Fold {
  Extent extent;
  ConstTile terms;
  std::byte* partials;

  /// Unless null, the partial results begin as this element, and are not read.
  const void* start = nullptr;

  /// How many such folds there are, and the bytes from one's terms and results to the next one's.
  std::int64_t count = 1;
  std::int64_t terms_stride = 0;
  std::int64_t partials_stride = 0;
};

using FoldRoutine = void (*)(const Fold& fold);

/// That of the active instruction set, or null where there is none.
FoldRoutine fold_routine(Function function, DataType dtype);

}  // namespace headrace::cpu::simd
