#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/gemm/epilogue.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For filters that each have one channel to themselves, or groups so narrow that several share a
/// vector.
class DepthwiseConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  DepthwiseConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  static std::size_t workspace_bytes() { return 0; }

  void launch(const Launch& launch) const;

 private:
  Epilogue epilogue_;
  ChannelwiseWindow sums_;
};

}  // namespace headrace::cpu
