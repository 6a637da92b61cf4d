#pragma once

#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile.h"
#include "primitives/primitive.h"

namespace headrace::cpu {

/// The products of a matmul whose first two inputs are not packed, and have any strides. Batch axes
/// along which the right side stays the same count as rows, where strides allow.
class MatrixStack {
 public:
  explicit MatrixStack(const Operands& operands);

  std::int64_t count() const { return extent_.columns == 0 ? 0 : matrices_.count(); }

  /// Of each result.
  Extent extent() const { return extent_; }

  std::int64_t depth() const { return depth_; }

  struct Product {
    ConstTile left;
    ConstTile right;
    Tile result;
  };

  /// Those of every product, without addresses.
  const Product& strides() const { return strides_; }

  Product product(const Launch& launch, std::int64_t index) const;

 private:
  LoopNest matrices_;
  Extent extent_;
  std::int64_t depth_;
  Product strides_{};
};

}  // namespace headrace::cpu
