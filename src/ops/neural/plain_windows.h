#pragma once

#include "primitives/convolution.h"

// Convolutions and pools on float64, as plain loops on the host. Their operands are those of the
// primitives, but a convolution has no epilogue, and its weights are never packed.

namespace headrace {

template <bool is_transposed>
class PlainConvolutionKernel {
 public:
  PlainConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Window window_;
  bool has_bias_;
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
