#pragma once

#include <array>
#include <optional>
#include <span>

#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu {

/// One routine that gives the bits of several neighbouring instructions, in a single pass.
struct JoinedFunctions {
  TileRoutine routine;
  std::array<std::uint8_t, 3> operands;
  std::size_t instruction_count;
};

/// For the instructions from `first` on, if there is one. `types` are those of the registers.
std::optional<JoinedFunctions> join_functions(const PointwiseProgram& program, std::size_t first,
                                              std::span<const DataType> types);

}  // namespace headrace::cpu
