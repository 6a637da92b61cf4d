#pragma once

#include "cpu/gemm/formats/nbits.h"
#include "cpu/gemm/gemm.h"

namespace headrace::cpu {

class NBitsMatMulKernel {
 public:
  NBitsMatMulKernel(const NBitsMatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  std::int64_t depth_;
  Gemm<NBitsGemmFormat> gemm_;
};

}  // namespace headrace::cpu
