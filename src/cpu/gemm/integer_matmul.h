#pragma once

#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/gemm.h"

namespace headrace::cpu {

class IntegerMatMulKernel {
 public:
  IntegerMatMulKernel(
      const MatMulParameters& parameters, const Operands& operands,
      const simd::IntegerMicroKernel& micro_kernel = simd::integer_micro_kernels()[0]);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// Batch axes along which the right operand stays the same count as rows, where strides allow.
  struct Loops {
    explicit Loops(const Operands& operands);

    LoopNest matrices;
    LoopNest::Axis rows;

    /// Between the zero points of neighbouring columns.
    std::int64_t zero_point_stride;
  };

  Loops loops_;
  Gemm<ByteGemmFormat> gemm_;
};

}  // namespace headrace::cpu
