#pragma once

#include <cstdint>

#include "cpu/reduce/microkernels/rows.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/normalize.h"

namespace headrace::cpu {

/// A long softmax has its terms side by side in vectors, and a short one has a lane to itself. The
/// length alone decides, and so fixes the order of the sums. A tensor that lies the other way is
/// transposed there and back, a band at a time.
class SoftmaxKernel {
 public:
  SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  std::int64_t slot_floats() const;
  void run_band(const Launch& launch, std::int64_t band, int slot) const;

  simd::RowRoutines::Routine routine_;
  CopyRoutine copy_;
  std::int64_t length_;
  bool is_short_;

  /// The tensor is matrices with a row for each softmax, and these strides in bytes.
  std::int64_t position_stride_;
  std::int64_t term_stride_;

  /// The rows of one matrix.
  Partition bands_;
  SharedWork work_;
};

}  // namespace headrace::cpu
