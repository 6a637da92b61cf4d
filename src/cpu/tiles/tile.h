#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/tiles/arithmetic.h"

namespace headrace::cpu {

struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// Where a rectangle of elements lies. Strides are in bytes, and a stride of zero broadcasts.
template <class Byte>
struct BasicTile {
  Byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  /// The part that begins at an element.
  BasicTile from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }

  BasicTile transposed() const { return {data, column_stride, row_stride}; }

  template <class T>
  auto* row(std::int64_t index) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data + index * row_stride);
  }

  template <class T>
  auto& at(std::int64_t row, std::int64_t column) const {
    return *from(row, column).template row<T>(0);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it adds const, as a pointer would
  operator BasicTile<const std::byte>() const { return {data, row_stride, column_stride}; }
};

using Tile = BasicTile<std::byte>;
using ConstTile = BasicTile<const std::byte>;

/// Rows of dense floats that begin `stride` floats apart.
inline Tile float_tile(float* data, std::int64_t stride) {
  return {reinterpret_cast<std::byte*>(data), stride * float_bytes, float_bytes};
}

/// Applies one function to a tile. The operands have any strides. The result's rows are dense, and
/// it may be the very same tile as an operand.
using TileRoutine = void (*)(Extent extent, const ConstTile* operands, const Tile& result);

/// Copies between tiles that have any strides and do not overlap.
using CopyRoutine = void (*)(Extent extent, const ConstTile& source, const Tile& destination);

}  // namespace headrace::cpu
