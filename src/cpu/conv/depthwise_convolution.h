#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/conv/microkernels/depthwise_dots.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/microkernels/finisher.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For filters that each have one channel to themselves, or groups so narrow that several share a
/// vector. Bytes take dot products where those suit, and are otherwise summed as floats, which hold
/// up to 256 of their products exactly.
class DepthwiseConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  DepthwiseConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return sums_.threads() * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  /// With room for the vector that a finisher reads past the last sum.
  std::int64_t slot_floats() const { return whole_lines(staged_pixels_ * (sums_.channels() + 1)); }

  /// Weights that are not symmetric may have outgrown int8 when their zero points came off.
  bool takes_dot_products(const float* weights) const;

  void convolve_by_dots(const Launch& launch, const simd::ChannelwiseRun& job, Range pixels) const;
  void convolve_as_floats(const Launch& launch, const simd::ChannelwiseRun& job,
                          Range pixels) const;

  DataType input_type_;
  Epilogue epilogue_;
  ChannelwiseWindow sums_;

  /// The sums of so many pixels of bytes wait for the finisher. Zero for floats.
  std::int64_t staged_pixels_ = 0;
  simd::FinishRoutine finish_;

  /// Null unless it suits.
  simd::DepthwiseDotsRoutine dots_ = nullptr;
  std::int64_t weight_count_;
};

}  // namespace headrace::cpu
