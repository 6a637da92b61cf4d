#include "cpu/conv/convolution.h"

#include "primitives/precision.h"

namespace headrace::cpu {

ConvolutionKernel::ConvolutionKernel(const ConvolutionParameters& parameters,
                                     const Operands& operands)
    : method_(choose(parameters, operands)) {}

ConvolutionKernel::Method ConvolutionKernel::choose(const ConvolutionParameters& parameters,
                                                    const Operands& operands) {
  // With more filters, Winograd's method saves more than empty lanes lose.
  const bool takes_winograd = operands.input(0).dtype == DataType::float32 &&
                              WinogradConvolution::suits(parameters, operands);
  if ((!takes_winograd || has_few_filters(operands.output().shape.back())) &&
      PlanarConvolution::suits(parameters, operands)) {
    return PlanarConvolution(parameters, operands);
  }

  if (DepthwiseConvolution::suits(parameters, operands)) {
    return DepthwiseConvolution(parameters, operands);
  }
  if (operands.input(0).dtype != DataType::float32) {
    return DirectConvolution<ByteGemmFormat>(parameters, operands);
  }
  if (takes_winograd) {
    return WinogradConvolution(parameters, operands);
  }
  if (TapwiseConvolution::suits(parameters, operands)) {
    return TapwiseConvolution(parameters, operands);
  }
  return DirectConvolution<FloatGemmFormat>(parameters, operands);
}

Range ConvolutionKernel::rows_computed(const ConvolutionParameters& whole, Range wanted) {
  const std::int64_t side = WinogradConvolution::suits_window(whole) ? simd::square_side : 1;
  return Range::between(wanted.first - wanted.first % side,
                        std::min(next_multiple(wanted.end(), side), whole.window[0].output));
}

std::size_t ConvolutionKernel::workspace_bytes() const {
  return std::visit([](const auto& method) { return method.workspace_bytes(); }, method_);
}

void ConvolutionKernel::launch(const Launch& launch) const {
  std::visit([&](const auto& method) { method.launch(launch); }, method_);
}

}  // namespace headrace::cpu
