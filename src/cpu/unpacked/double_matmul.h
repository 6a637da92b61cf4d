#pragma once

#include "cpu/threads/thread_pool.h"
#include "cpu/unpacked/matrix_stack.h"
#include "cpu/unpacked/microkernels/streamed.h"

namespace headrace::cpu {

/// A task is a block of one result. It packs each pass of each panel just before its use, or with
/// only a few rows reads the right operand where it lies. A sum takes its products in order.
class DoubleMatMulKernel {
 public:
  DoubleMatMulKernel(const NoParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  std::int64_t slot_bytes() const;
  void add_pass(Extent extent, std::int64_t depth, const MatrixStack::Product& block,
                std::byte* scratch) const;

  const simd::DoubleMicroKernel* micro_kernel_;
  simd::AddProduct streamed_ = nullptr;
  CopyRoutine copy_;

  MatrixStack stack_;
  Partition row_blocks_;
  Partition column_blocks_;
  Partition passes_;
  SharedWork blocks_;
};

}  // namespace headrace::cpu
