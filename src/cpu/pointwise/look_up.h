#pragma once

#include "cpu/pointwise/microkernels/look_up.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/quantize.h"

namespace headrace::cpu {

class LookUpKernel {
 public:
  LookUpKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  simd::LookUpRoutine look_up_;
  LoopNest rows_;
  LoopNest::Axis columns_;

  /// Rows, or the columns of the only one.
  SharedWork work_;
};

}  // namespace headrace::cpu
