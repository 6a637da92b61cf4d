#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

// The vector forms of `cpu/tiles/tile_routines.h`, for the active instruction set. Each is null
// where there is none.

TileRoutine function_routine(Function function, DataType dtype);
TileRoutine cast_routine(DataType from, DataType to);

}  // namespace headrace::cpu::simd
