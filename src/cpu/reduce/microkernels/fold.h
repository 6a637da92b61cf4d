#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

/// Combines one row of partial results with each dense row of `terms` in turn, in registers. The
/// bits are those of the function's `TileRoutine`.
using FoldRoutine = void (*)(Extent extent, const ConstTile& terms, std::byte* partials);

/// That of the active instruction set, or null where there is none.
FoldRoutine fold_routine(Function function, DataType dtype);

}  // namespace headrace::cpu::simd
