#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::simd {

// The vector forms of `cpu/tiles/tile_routines.h`, for the active instruction set. Each is null
// where there is none.

TileRoutine function_routine(Function function, DataType dtype);
TileRoutine cast_routine(DataType from, DataType to);

/// `cast(round(x / scale) + zero_point)`, to int8 or uint8.
TileRoutine quantize_routine(DataType to);

/// `(cast(x) - zero_point) * scale`, from int8 or uint8.
TileRoutine dequantize_routine(DataType from);

}  // namespace headrace::cpu::simd
