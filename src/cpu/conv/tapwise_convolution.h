#pragma once

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For windows that lie much in the padding, as widely dilated ones and those over small planes do.
/// Each tap is a product of its own, with only the pixels for which it lies in the input.
class TapwiseConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  TapwiseConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// Some of a task's pixels, whose inputs under one tap are evenly spaced.
  struct Segment {
    Range pixels;

    /// To the first pixel's input.
    std::int64_t offset;
  };

  std::span<const Segment> find_segments(const GemmTask& task, std::int64_t tap) const;
  void convolve_group(const GemmTask& task, std::int64_t group) const;

  NhwcWindow window_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;

  Gemm<FloatGemmFormat> gemm_;
};

}  // namespace headrace::cpu
