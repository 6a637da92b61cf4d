#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

/// The vector form of a function that is computed in float64, whatever its operands are, for the
/// active instruction set. It is null where there is none.
TileRoutine routine_in_doubles(Function function, DataType dtype);

}  // namespace headrace::cpu::simd
