#pragma once

#include "cpu/tile.h"
#include "primitives/recurrence.h"

namespace headrace::cpu {

/// The elementwise steps of a recurrent cell, on float32 tiles of one extent.
class CellArithmetic {
 public:
  CellArithmetic();

  /// Each of these is `result = left op right`, where `result` may be either operand.
  void add(Extent extent, const ConstTile& left, const ConstTile& right, const Tile& result) const;
  void subtract(Extent extent, const ConstTile& left, const ConstTile& right,
                const Tile& result) const;
  void multiply(Extent extent, const ConstTile& left, const ConstTile& right,
                const Tile& result) const;

  /// Bounds the values to `[-limit, limit]`.
  void clip(Extent extent, float limit, const Tile& values) const;

  void activate(Extent extent, const Activation& activation, const ConstTile& input,
                const Tile& result) const;

 private:
  TileRoutine add_;
  TileRoutine subtract_;
  TileRoutine multiply_;
  TileRoutine minimum_;
  TileRoutine maximum_;

  /// For the first kinds of activation. The others are rare, and take a plain loop.
  std::array<TileRoutine, 3> activations_;
};

/// One number in every place.
inline ConstTile everywhere(const float& number) {
  return {reinterpret_cast<const std::byte*>(&number), 0, 0};
}

}  // namespace headrace::cpu
