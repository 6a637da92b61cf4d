#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "cpu/tiles/tile.h"

namespace headrace::cpu {

namespace detail {

template <auto function, class Result, class... Operand, std::size_t... index>
void loop_over_tile(Extent extent, const ConstTile* operands, Tile result,
                    Result (* /*signature*/)(Operand...),
                    std::index_sequence<index...> /*unused*/) {
  // Copies, because a store of one byte could change anything that the compiler cannot see.
  const std::array tiles = {operands[index]...};

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* results = result.row<Result>(row);
    for (std::int64_t column = 0; column < extent.columns; ++column) {
      results[column] = function(tiles[index].template at<Operand>(row, column)...);
    }
  }
}

template <class Result, class... Operand>
constexpr auto operand_indices(Result (* /*signature*/)(Operand...)) {
  return std::index_sequence_for<Operand...>();
}

}  // namespace detail

/// The `TileRoutine` that calls `function` on one element at a time.
template <auto function>
void plain_loop(Extent extent, const ConstTile* operands, const Tile& result) {
  detail::loop_over_tile<function>(extent, operands, result, function,
                                   detail::operand_indices(function));
}

}  // namespace headrace::cpu
