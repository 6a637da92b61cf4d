#pragma once

#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile.h"
#include "primitives/integer_products.h"

namespace headrace::cpu {

/// How a matrix of bytes is stored: in panels of one width, as `simd::IntegerProduct` reads them.
struct IntegerPanels {
  IntegerPanels(std::int64_t depth, std::int64_t column_count);

  std::int64_t word_count() const { return columns.count() * words_per_panel; }

  std::int64_t depth;
  Partition columns;
  std::int64_t words_per_panel;
};

class PackIntegersKernel {
 public:
  /// The batch axes, then one axis that holds the words of a matrix's panels.
  static Layout stored_layout(const Layout& dense);

  PackIntegersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(const ConstTile& source, std::int64_t columns, std::int32_t* panel) const;

  bool is_signed_;
  IntegerPanels panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  SharedWork work_;
};

}  // namespace headrace::cpu
