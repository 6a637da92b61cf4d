#pragma once

#include <cstdint>
#include <cstring>

#include "cpu/tile.h"

namespace headrace::cpu {

template <std::int64_t element_bytes>
void copy_elements(Extent extent, ConstTile source, Tile destination) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = 0; column < extent.columns; ++column) {
      std::memcpy(destination.from(row, column).data, source.from(row, column).data, element_bytes);
    }
  }
}

/// The `CopyRoutine` that needs no vectors.
template <std::int64_t element_bytes>
void plain_copy(Extent extent, const ConstTile& source, const Tile& destination) {
  // Below this, a row is not worth a call, or a loop, of its own.
  constexpr std::int64_t short_row = 4;

  if (extent.columns <= short_row && extent.rows > extent.columns) {
    copy_elements<element_bytes>({extent.columns, extent.rows}, source.transposed(),
                                 destination.transposed());
  } else if (source.column_stride == element_bytes && destination.column_stride == element_bytes) {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      std::memcpy(destination.from(row, 0).data, source.from(row, 0).data,
                  extent.columns * element_bytes);
    }
  } else {
    copy_elements<element_bytes>(extent, source, destination);
  }
}

}  // namespace headrace::cpu
