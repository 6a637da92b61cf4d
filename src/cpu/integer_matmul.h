#pragma once

#include "cpu/loop_nest.h"
#include "cpu/simd/integer_multiply.h"
#include "cpu/thread_pool.h"
#include "primitives/integer_matmul.h"

namespace headrace::cpu {

class PackIntegersKernel {
 public:
  /// The batch axes, then one axis that holds a matrix's panels.
  static Layout stored_layout(const Layout& dense);

  PackIntegersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  std::int64_t depth_;
  Partition panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  SharedWork work_;
};

/// An item of work is a block of rows times a panel.
class IntegerMatMulKernel {
 public:
  IntegerMatMulKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  const simd::IntegerMultiplier* multiplier_;
  std::int64_t depth_;
  Partition panels_;
  LoopNest matrices_;
  Partition row_blocks_;
  SharedWork work_;
};

}  // namespace headrace::cpu
