#pragma once

#include "base/elements.h"
#include "primitives/convolution.h"
#include "primitives/window.h"

// Convolutions and pools on float64, as plain loops on the host. Their operands are those of the
// primitives, but a convolution has no epilogue, and its weights are never packed.

namespace headrace {

/// Calls `visit` with the index of each input that an output sees, in row-major order. It never
/// walks the padding, which may be far larger than any tensor.
template <class Visitor>
void for_each_seen(const Window& window, const Shape& position, const Visitor& visit) {
  Shape firsts;
  Shape counts;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    const Range taps = taps_inside(window[axis], position[2 + axis]);
    firsts.push_back(taps.first);
    counts.push_back(taps.count);
  }

  Shape place = position;
  for_each_index(counts, [&](const Shape& tap) {
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      place[2 + axis] = window[axis].locate(position[2 + axis], firsts[axis] + tap[axis]);
    }
    visit(place);
  });
}

template <bool is_transposed>
class PlainConvolutionKernel {
 public:
  PlainConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Window window_;
  Layout input_;
  Layout weights_;
  Shape shape_;

  /// Of one group.
  std::int64_t channels_;
  std::int64_t filters_;
};

/// For sums and means.
class PlainPoolKernel {
 public:
  PlainPoolKernel(const PoolParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  double divisor(const Shape& position) const;

  PoolParameters parameters_;
  Strides strides_;
  Shape shape_;
};

}  // namespace headrace
