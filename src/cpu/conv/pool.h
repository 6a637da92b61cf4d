#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/conv/microkernels/plane_pool.h"
#include "cpu/tiles/tile.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

class PoolKernel {
 public:
  PoolKernel(const PoolParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void divide_by_counts(const Launch& launch, const NhwcWindow::Run& run) const;

  Pooling pooling_;
  bool is_signed_;
  ChannelwiseWindow pool_;
  TileRoutine divide_;

  /// Null unless the input has one channel, and this suits it.
  simd::PlanePoolRoutine pool_planes_ = nullptr;
  SharedWork rows_;
};

}  // namespace headrace::cpu
