#pragma once

#include "cpu/plane_strides.h"
#include "cpu/simd/taps.h"
#include "cpu/thread_pool.h"
#include "cpu/window_walk.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

class PoolKernel {
 public:
  PoolKernel(const PoolParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pool_block(const Launch& launch, Range planes, Range positions) const;
  void divide_by_counts(const Tile& block, std::int64_t planes, Range positions) const;

  Pooling pooling_;
  simd::TapRoutine combine_;
  TileRoutine divide_;
  Window window_;
  WindowWalk walk_;
  PlaneStrides strides_;

  /// Null unless all taps can be combined in registers.
  simd::PoolRoutine routine_;

  /// Finds the taps that a mean counts.
  WindowWalk counted_;

  PlaneBlocks blocks_;
  SharedWork work_;
};

}  // namespace headrace::cpu
