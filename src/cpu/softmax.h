#pragma once

#include <cstdint>

#include "cpu/thread_pool.h"
#include "cpu/tile.h"
#include "primitives/normalize.h"

namespace headrace::cpu {

/// Along any axis but the last, it transposes bands of the input into rows and back, so that every
/// softmax is the same arithmetic.
class SoftmaxKernel {
 public:
  SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  void run_rows(const Launch& launch, Range rows) const;
  void run_band(const Launch& launch, std::int64_t band, int slot) const;

  void (*routine_)(Extent extent, const ConstTile& input, const Tile& output);
  CopyRoutine copy_;
  std::int64_t length_;

  /// The positions along the axes after the softmax's.
  Partition bands_;
  SharedWork work_;
};

}  // namespace headrace::cpu
