#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/tiles/tile.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

class PoolKernel {
 public:
  PoolKernel(const PoolParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  std::int64_t counted_taps(const WindowAxis& axis, std::int64_t position) const;
  void divide_by_counts(const Launch& launch, const NhwcWindow::Run& run) const;

  Pooling pooling_;
  bool is_signed_;
  ChannelwiseWindow pool_;
  TileRoutine divide_;
};

}  // namespace headrace::cpu
