#pragma once

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "primitives/grouped_matmul.h"

namespace headrace::cpu {

/// The rows are shared out as those of one product, and a task changes matrix where the group does.
class GroupedMatMulKernel {
 public:
  GroupedMatMulKernel(const GroupedMatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  Gemm<FloatGemmFormat> gemm_;
  std::int64_t row_stride_;
  std::int64_t matrix_stride_;
};

}  // namespace headrace::cpu
