#pragma once

#include "cpu/pointwise/microkernels/interval.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/tile.h"
#include "primitives/quantize.h"

namespace headrace::cpu {

/// Two passes: one for the range, and one for the bytes.
class DynamicQuantizeKernel {
 public:
  DynamicQuantizeKernel(const NoParameters& parameters, const Operands& operands);

  /// An interval for each thread.
  std::size_t workspace_bytes() const { return elements_.threads() * sizeof(simd::Interval); }

  void launch(const Launch& launch) const;

 private:
  simd::Interval find_range(const Launch& launch) const;

  void quantize(std::span<const float> numbers, float scale, float zero_point,
                std::byte* target) const;

  simd::WidenRoutine widen_;
  TileRoutine quantize_;
  SharedWork elements_;
};

}  // namespace headrace::cpu
