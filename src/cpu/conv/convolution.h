#pragma once

#include <variant>

#include "cpu/conv/depthwise_convolution.h"
#include "cpu/conv/direct_convolution.h"
#include "cpu/conv/planar_convolution.h"
#include "cpu/conv/tapwise_convolution.h"
#include "cpu/conv/winograd_convolution.h"
#include "cpu/gemm/formats/bytes.h"
#include "primitives/stacking.h"

namespace headrace::cpu {

/// For floats and for bytes. It picks a method from the weights and the spatial sizes, and never
/// from the batch or the threads, since each method has its own order of sums.
class ConvolutionKernel {
 public:
  ConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  static std::optional<Stacking> stacking(const ConvolutionParameters& parameters,
                                          const Operands& operands) {
    return Stacking::of_product(operands, 1, 1,
                                parameters.epilogue.without_operands(operands.inputs).size());
  }

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

  /// Winograd's squares are anchored to the plane's corner, so a part must have whole ones.
  static Range rows_computed(const ConvolutionParameters& whole, Range wanted);

 private:
  using Method = std::variant<DepthwiseConvolution, DirectConvolution<FloatGemmFormat>,
                              DirectConvolution<ByteGemmFormat>, PlanarConvolution,
                              TapwiseConvolution, WinogradConvolution>;

  static Method choose(const ConvolutionParameters& parameters, const Operands& operands);

  Method method_;
};

}  // namespace headrace::cpu
