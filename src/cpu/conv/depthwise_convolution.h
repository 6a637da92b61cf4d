#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/microkernels/finisher.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For filters that each have one channel to themselves, or groups so narrow that several share a
/// vector. Bytes are summed as floats too, which hold up to 256 of their products exactly.
class DepthwiseConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  DepthwiseConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return sums_.threads() * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  /// With room for the vector that a finisher reads past the last sum.
  std::int64_t slot_floats() const { return whole_lines(staged_pixels_ * (sums_.channels() + 1)); }

  void convolve_bytes(const Launch& launch, simd::ChannelwiseRun job, Range pixels) const;

  DataType input_type_;
  Epilogue epilogue_;
  ChannelwiseWindow sums_;

  /// The sums of so many pixels of bytes wait for the finisher. Zero for floats.
  std::int64_t staged_pixels_ = 0;
  simd::FinishRoutine finish_;
};

}  // namespace headrace::cpu
