#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "primitives/separable_convolution.h"

namespace headrace::cpu {

/// A product whose rows are a depthwise convolution's results. A block of them is computed just
/// before it is used, so it never leaves the cache, and the product prefetches what the next needs.
class SeparableConvolutionKernel {
 public:
  SeparableConvolutionKernel(const SeparableParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  void convolve_depthwise(const GemmTask& task, const simd::PostOps& post_ops) const;

  /// How many inputs come before the operands of the pointwise epilogue.
  std::size_t depthwise_inputs_;

  ChannelwiseWindow depthwise_;
  Epilogue depthwise_epilogue_;
  Gemm<FloatGemmFormat> gemm_;
};

}  // namespace headrace::cpu
