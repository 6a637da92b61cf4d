#pragma once

#include <cstdint>
#include <optional>

#include "base/errors.h"
#include "cpu/movement/strided_copy.h"
#include "primitives/movement.h"

namespace headrace::cpu {

/// A kernel checks first, so that the error does not depend on which thread meets an index.
template <class Index>
void require_in_range(std::span<const Index> indices, std::int64_t size) {
  for (const Index position : indices) {
    if (position < -size || position >= size) {
      fail<InputError>("the index {} is outside the range [{}, {}]", position, -size, size - 1);
    }
  }
}

/// Copies one *slice*, the part of the data after the axis, for each index and each position
/// before the axis.
class GatherKernel {
 public:
  GatherKernel(const AxisParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  template <class Index>
  void gather(const Launch& launch) const;

  template <class Index, class Copy>
  void copy_slices(const Launch& launch, const Copy& copy) const;

  DataType index_type_;
  std::int64_t index_count_;
  std::int64_t axis_size_;
  std::int64_t axis_stride_;
  std::int64_t slice_bytes_;

  /// Empty when slices are dense.
  std::optional<StridedCopy> slice_copy_;

  /// The axes before the gathered one. Each of their positions has a slice for each index.
  LoopNest rows_;
  SharedWork work_;
};

}  // namespace headrace::cpu
