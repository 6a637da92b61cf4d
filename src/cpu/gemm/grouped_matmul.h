#pragma once

#include <optional>

#include "cpu/gemm/matmul.h"
#include "primitives/grouped_matmul.h"

namespace headrace::cpu {

/// The rows are shared out as those of one product, and a task changes matrix where the group does.
class GroupedMatMulKernel {
 public:
  GroupedMatMulKernel(const GroupedMatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// The panels for rows that are all of one group.
  const float* panels_for(const GemmTask& part) const;

  Gemm<FloatGemmFormat> gemm_;
  Strides matrix_strides_;

  /// Absent if each task packs the panels that it needs.
  std::optional<PackedMatrices> packed_;
};

}  // namespace headrace::cpu
