#pragma once

#include <cstdint>
#include <cstring>

#include "cpu/tiles/tile.h"

namespace headrace::cpu {

template <std::int64_t element_bytes>
void copy_elements(Extent extent, ConstTile source, Tile destination) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < extent.columns; ++column) {
      std::memcpy(destination.from(row, column).data, source.from(row, column).data, element_bytes);
    }
  }
}

/// Dense rows from a source whose step, in elements, is a constant, so that the compiler can use
/// vectors.
template <std::int64_t element_bytes, std::int64_t step>
void copy_with_step(Extent extent, ConstTile source, Tile destination) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* __restrict from = source.from(row, 0).data;
    std::byte* __restrict to = destination.from(row, 0).data;

    for (std::int64_t column = 0; column < extent.columns; ++column) {
      std::memcpy(to + column * element_bytes, from + column * step * element_bytes, element_bytes);
    }
  }
}

/// Turns each pixel of so many channels around, where neither side has gaps. `source` is the last
/// channel of the first pixel.
template <std::int64_t element_bytes, std::int64_t channels>
void reverse_channels(std::int64_t pixels, const std::byte* __restrict source,
                      std::byte* __restrict destination) {
  for (std::int64_t first = 0; first < pixels * channels; first += channels) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      std::memcpy(destination + (first + channel) * element_bytes,
                  source + (first - channel) * element_bytes, element_bytes);
    }
  }
}

/// The `CopyRoutine` that needs no vectors.
template <std::int64_t element_bytes>
void plain_copy(Extent extent, const ConstTile& source, const Tile& destination) {
  // Below this, a row is not worth a call, or a loop, of its own.
  constexpr std::int64_t short_row = 4;

  const auto has_step = [&](std::int64_t step) {
    return source.column_stride == step * element_bytes &&
           destination.column_stride == element_bytes;
  };

  const bool reverses = has_step(-1) && source.row_stride == extent.columns * element_bytes &&
                        destination.row_stride == source.row_stride;

  // The pairs of a rotary embedding, and BGR for RGB.
  if (reverses && extent.columns == 2) {
    reverse_channels<element_bytes, 2>(extent.rows, source.data, destination.data);
  } else if (reverses && extent.columns == 3) {
    reverse_channels<element_bytes, 3>(extent.rows, source.data, destination.data);
  } else if (extent.columns <= short_row && extent.rows > extent.columns) {
    copy_elements<element_bytes>({extent.columns, extent.rows}, source.transposed(),
                                 destination.transposed());
  } else if (has_step(1)) {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      std::memcpy(destination.from(row, 0).data, source.from(row, 0).data,
                  extent.columns * element_bytes);
    }
  } else if (has_step(0)) {
    copy_with_step<element_bytes, 0>(extent, source, destination);
  } else if (has_step(-1)) {
    copy_with_step<element_bytes, -1>(extent, source, destination);
  } else {
    copy_elements<element_bytes>(extent, source, destination);
  }
}

}  // namespace headrace::cpu
