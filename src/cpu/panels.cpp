#include "cpu/panels.h"

#include <algorithm>

#include "cpu/tile_routines.h"

namespace headrace::cpu {

Panels::Panels(std::int64_t depth, std::int64_t columns)
    : multiplier_(&simd::multiplier()),
      copy_(copy_routine(float_bytes)),
      depth_(depth),
      columns_(columns, multiplier_->panel_columns) {}

void Panels::pack(std::int64_t panel, const ConstTile& matrix, float* packed) const {
  const Range columns = columns_[panel];
  float* start = packed + offset(panel);

  // The padding reaches no result, but subnormal numbers in it would slow the product down.
  if (columns.count < width(panel)) {
    std::fill_n(start, depth_ * width(panel), 0.0F);
  }
  copy_({depth_, columns.count}, matrix.from(0, columns.first), float_tile(start, width(panel)));
}

}  // namespace headrace::cpu
