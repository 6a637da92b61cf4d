#pragma once

#include <cstdint>

#include "cpu/loop_nest.h"
#include "cpu/panels.h"
#include "cpu/split_epilogue.h"
#include "cpu/thread_pool.h"
#include "cpu/tile_program.h"
#include "primitives/matmul.h"

namespace headrace::cpu {

class PackMatrixKernel {
 public:
  /// The batch axes, then one axis that holds a matrix's `Panels`.
  static Layout stored_layout(const Layout& dense);

  PackMatrixKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Panels panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  SharedWork work_;
};

/// A task is a block of rows times a group of panels. It takes the depth a block at a time, and
/// within that a panel at a time, while it prefetches the next. docs/cpu.md has the reasons.
class MatMulKernel {
 public:
  MatMulKernel(const MatMulParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  struct Block;

  void choose_blocks(int threads);
  void multiply_block(const Launch& launch, Block block, Range panels) const;
  void multiply_panel(const Launch& launch, const Block& block, std::int64_t panel, Range depth,
                      simd::Prefetch next) const;

  Panels panels_;
  SplitEpilogue split_;
  TileProgram epilogue_;

  /// Batch axes along which the right operand stays the same count as rows, where strides allow.
  LoopNest matrices_;
  LoopNest::Axis rows_;

  Partition row_blocks_;
  Partition depth_blocks_;
  Partition panel_groups_;
  int threads_ = 1;
};

}  // namespace headrace::cpu
