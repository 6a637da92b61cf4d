#pragma once

#include <optional>

#include "cpu/conv/microkernels/patches.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For each group, a matrix product whose rows are patches. They are read where they lie, a piece
/// at a time. It suits any convolution.
class DirectConvolution {
 public:
  DirectConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  PixelWindow window_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;

  /// Where the input's pixels are the patches, and evenly spaced: the floats from one to the next.
  std::optional<std::int64_t> pixel_stride_;

  simd::PatchRoutine find_patches_;
  Gemm<FloatGemmFormat> gemm_;
};

}  // namespace headrace::cpu
