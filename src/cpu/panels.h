#pragma once

#include <cstdint>

#include "cpu/simd/routines.h"
#include "cpu/tile.h"

namespace headrace::cpu {

/// How the right operand of a product is stored: cut into panels as wide as the register tile, one
/// after another, each row-major. The last may be narrower, and has zeros up to a whole vector.
class Panels {
 public:
  Panels(std::int64_t depth, std::int64_t columns);

  const simd::Multiplier& multiplier() const { return *multiplier_; }

  std::int64_t depth() const { return depth_; }

  /// The columns of each panel.
  const Partition& columns() const { return columns_; }

  std::int64_t count() const { return columns_.count(); }

  /// The floats in one row of a panel.
  std::int64_t width(std::int64_t panel) const {
    // Lanes are a power of two.
    return (columns_[panel].count + multiplier_->lanes - 1) & -multiplier_->lanes;
  }

  /// In floats, to a row of a panel.
  std::int64_t offset(std::int64_t panel, std::int64_t row = 0) const {
    return columns_[panel].first * depth_ + row * width(panel);
  }

  std::int64_t float_count() const { return count() == 0 ? 0 : offset(count() - 1, depth_); }

  /// Stores one panel of `matrix`, which has any strides, in its place in `packed`.
  void pack(std::int64_t panel, const ConstTile& matrix, float* packed) const;

 private:
  const simd::Multiplier* multiplier_;
  CopyRoutine copy_;
  std::int64_t depth_;
  Partition columns_;
};

}  // namespace headrace::cpu
