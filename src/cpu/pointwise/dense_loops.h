#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu {

// Routines for the cheap functions of the common types, whose vectors the compiler makes. Each is
// null where there is none.

TileRoutine dense_function_routine(Function function, DataType dtype);
TileRoutine dense_cast_routine(DataType from, DataType to);

}  // namespace headrace::cpu
