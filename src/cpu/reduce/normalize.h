#pragma once

#include <cstdint>

#include "cpu/pointwise/tile_program.h"
#include "cpu/reduce/microkernels/rows.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/normalize.h"

namespace headrace::cpu {

class NormalizeKernel {
 public:
  NormalizeKernel(const NormalizeParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  const simd::RowRoutines* routines_;
  float epsilon_;
  bool centered_;
  TileProgram epilogue_;

  /// The elements that share their statistics form a row.
  std::int64_t length_;
  SharedWork rows_;
};

}  // namespace headrace::cpu
