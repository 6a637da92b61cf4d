#pragma once

#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// Replaces each byte by its entry in a table of 256. The result's rows are dense.
using LookUpRoutine = void (*)(const std::uint8_t* table, Extent extent, const ConstTile& bytes,
                               const Tile& result);

/// For the active instruction set.
LookUpRoutine look_up_routine();

}  // namespace headrace::cpu::simd
