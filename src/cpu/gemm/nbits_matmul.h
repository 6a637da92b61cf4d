#pragma once

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/microkernels/nbits_multiply.h"
#include "cpu/gemm/product_tasks.h"
#include "primitives/nbits_matmul.h"

namespace headrace::cpu {

class PackBlocksKernel {
 public:
  /// A row for each `BlockPanel`.
  static Layout stored_layout(const Layout& dense);

  PackBlocksKernel(const BlockFormat& format, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  BlockFormat format_;
  std::int64_t blocks_;
  Partition panels_;
  Strides scale_strides_;
  Strides zero_point_strides_;
  SharedWork work_;
};

/// A task takes the depth a few blocks at a time, and within that a panel at a time. Many rows
/// dequantize that much into the workspace, and a few rows into registers.
class NBitsMatMulKernel {
 public:
  NBitsMatMulKernel(const NBitsMatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  struct Block;

  bool is_few(std::int64_t rows) const { return rows <= nbits_multiplier_->most_rows; }

  /// Of one thread's dequantized panel.
  std::int64_t slot_floats() const { return passes_.piece_size() * panels_.piece_size(); }

  void multiply_panel(const Block& block, std::int64_t panel, Range depth) const;

  const simd::Multiplier* multiplier_;
  const simd::NBitsMultiplier* nbits_multiplier_;
  BlockFormat format_;
  Partition panels_;
  std::int64_t panel_bytes_;
  Partition passes_;
  Epilogue epilogue_;
  ProductTasks tasks_;
};

}  // namespace headrace::cpu
