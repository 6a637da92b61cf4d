#pragma once

#include "cpu/plane_epilogue.h"
#include "cpu/plane_strides.h"
#include "cpu/simd/depthwise.h"
#include "cpu/simd/taps.h"
#include "cpu/thread_pool.h"
#include "cpu/window_walk.h"

namespace headrace::cpu {

/// For filters that each have one channel to themselves, so that nothing gathered would be used
/// twice. The usual windows have a routine that sums all taps in registers. Any other adds one tap
/// at a time into a block of outputs.
class DepthwiseConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  DepthwiseConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  static std::size_t workspace_bytes() { return 0; }

  void launch(const Launch& launch) const;

 private:
  void sum_in_registers(const Launch& launch, std::int64_t sample, Range channels,
                        Range positions) const;
  void add_taps(const Launch& launch, std::int64_t sample, Range channels, Range positions) const;

  Window window_;
  std::int64_t channels_;
  WindowWalk walk_;
  PlaneStrides strides_;

  /// May be null.
  simd::DepthwiseRoutine routine_;
  simd::TapRoutine multiply_add_;

  PlaneBlocks blocks_;
  PlaneEpilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
