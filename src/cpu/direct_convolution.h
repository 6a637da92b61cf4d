#pragma once

#include "cpu/plane_epilogue.h"
#include "cpu/plane_strides.h"
#include "cpu/thread_pool.h"
#include "cpu/window_product.h"

namespace headrace::cpu {

/// A `WindowProduct` for each group. It suits any convolution.
class DirectConvolution {
 public:
  DirectConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  /// `job` numbers a block of the filters of a group of a sample.
  void multiply_panels(const Launch& launch, std::int64_t job, Range panels, float* scratch) const;

  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;
  std::int64_t filters_;

  PlaneStrides strides_;
  WindowProduct product_;
  Partition filter_blocks_;
  PlaneEpilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
