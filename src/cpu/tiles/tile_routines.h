#pragma once

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu {

/// The best routine on this processor for any function but `cast`. `dtype` is the instruction's
/// `overload`. Throws `UnsupportedError` if the function is not defined for it.
TileRoutine function_routine(Function function, DataType dtype);

TileRoutine cast_routine(DataType from, DataType to);

CopyRoutine copy_routine(std::size_t element_bytes);

}  // namespace headrace::cpu
