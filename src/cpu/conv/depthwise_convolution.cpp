#include "cpu/conv/depthwise_convolution.h"

#include "cpu/conv/pack_filters.h"

namespace headrace::cpu {
namespace {

simd::Group group_of(const ConvolutionParameters& parameters, const Operands& operands) {
  return {operands.input(0).shape.back() / parameters.groups,
          operands.output().shape.back() / parameters.groups};
}

}  // namespace

bool DepthwiseConvolution::suits(const ConvolutionParameters& parameters,
                                 const Operands& operands) {
  return PackFiltersKernel::joins_groups(parameters.groups, group_of(parameters, operands),
                                         operands.input(1).dtype);
}

DepthwiseConvolution::DepthwiseConvolution(const ConvolutionParameters& parameters,
                                           const Operands& operands)
    : epilogue_(parameters.epilogue, operands, ConvolutionInput::bias),
      sums_(simd::Combination::weighted_sum, parameters.window, operands,
            epilogue_.cycles_per_element(), group_of(parameters, operands)) {}

void DepthwiseConvolution::launch(const Launch& launch) const {
  sums_.share([&](Range pixels) {
    Epilogue::PostOpStorage storage;

    sums_.combine(
        launch, pixels, launch.input<float>(1), epilogue_.post_ops(launch, storage),
        [&](const NhwcWindow::Run& run) {
          epilogue_.run_rest(launch, {run.pixel, run.columns.count}, {0, sums_.channels()});
        });
  });
}

}  // namespace headrace::cpu
