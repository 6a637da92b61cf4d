#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

// The vector forms of `cpu/tiles/tile_routines.h`, for the active instruction set. Each is null
// where there is none.

TileRoutine function_routine(Function function, DataType dtype);
TileRoutine cast_routine(DataType from, DataType to);

/// Two functions of float32 in one pass, with the bits of two. The first one's result is the second
/// one's first operand, and the operands are the others in order.
TileRoutine pair_routine(Function first, Function second);

}  // namespace headrace::cpu::simd
