#pragma once

#include "cpu/tile.h"
#include "headrace/data_type.h"

namespace headrace::cpu {

/// A cast from or to a narrow type. Throws `UnsupportedError` unless `Function::cast` names it.
TileRoutine narrow_cast_routine(DataType from, DataType to);

}  // namespace headrace::cpu
