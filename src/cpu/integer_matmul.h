#pragma once

#include "cpu/epilogue.h"
#include "cpu/loop_nest.h"
#include "cpu/product_tasks.h"
#include "cpu/simd/integer_multiply.h"
#include "primitives/integer_matmul.h"

namespace headrace::cpu {

class PackIntegersKernel {
 public:
  /// The batch axes, then one axis that holds the words of a matrix's panels.
  static Layout stored_layout(const Layout& dense);

  PackIntegersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(const ConstTile& source, std::int64_t columns, std::int32_t* panel) const;

  bool is_signed_;
  std::int64_t depth_;
  Partition panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  SharedWork work_;
};

/// A task prepares its block of rows, and then takes a panel at a time through all of the depth.
class IntegerMatMulKernel {
 public:
  IntegerMatMulKernel(const IntegerMatMulParameters& parameters, const Operands& operands,
                      const simd::IntegerMultiplier& multiplier = simd::integer_multipliers()[0]);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  /// Of one thread's prepared rows.
  std::int64_t slot_bytes() const;

  void multiply_block(const Launch& launch, const ProductTasks::Task& task,
                      std::int32_t* prepared) const;

  const simd::IntegerMultiplier* multiplier_;
  bool left_is_signed_;
  bool right_is_signed_;
  bool gives_floats_;
  std::int64_t depth_;
  std::int64_t row_words_;
  Partition panels_;
  Epilogue epilogue_;

  /// Batch axes along which the right operand stays the same count as rows, where strides allow.
  LoopNest matrices_;
  LoopNest::Axis rows_;

  /// Between the zero points of neighbouring columns.
  std::int64_t zero_point_stride_;

  ProductTasks tasks_;
};

}  // namespace headrace::cpu
