#pragma once

#include "cpu/pointwise/tile_program.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/pointwise.h"

namespace headrace::cpu {

class PointwiseKernel {
 public:
  PointwiseKernel(const PointwiseProgram& program, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  TileProgram program_;
  SharedWork elements_;
};

}  // namespace headrace::cpu
