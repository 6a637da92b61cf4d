#pragma once

#include "cpu/matmul.h"
#include "primitives/grouped_matmul.h"

namespace headrace::cpu {

/// The rows are shared out as those of one product, and a task changes matrix where the group does.
class GroupedMatMulKernel {
 public:
  GroupedMatMulKernel(const NoParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return product_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  BlockedProduct product_;
  PackedMatrices matrices_;
  std::int64_t matrix_words_;
};

}  // namespace headrace::cpu
