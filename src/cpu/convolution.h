#pragma once

#include "cpu/plane_epilogue.h"
#include "cpu/thread_pool.h"
#include "cpu/window_product.h"

namespace headrace::cpu {

/// A `WindowProduct` for each group. Where each filter has one channel to itself, nothing that is
/// gathered would be used twice, so the taps are added straight into the result.
class ConvolutionKernel {
 public:
  ConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  bool is_depthwise() const { return channels_ == 1 && filters_ == 1; }

  void multiply_panel(const Launch& launch, std::int64_t item, float* scratch) const;
  void add_taps(const Launch& launch, std::int64_t item) const;

  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;
  std::int64_t filters_;

  WindowProduct product_;
  Partition filter_blocks_;

  PlaneBlocks depthwise_blocks_;
  simd::TapRoutine multiply_add_;

  PlaneEpilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
