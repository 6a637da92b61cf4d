#include "cpu/conv/separable_convolution.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { input, pointwise_filters, depthwise_filters, first_optional };

Epilogue epilogue_between(const ConvolutionParameters& depthwise, const Operands& operands,
                          std::size_t input_count) {
  Shape shape = operands.output().shape;
  shape.back() = operands.input(input).shape.back();

  const Layout between = Layout::dense(DataType::float32, shape);
  const Layout* output = &between;
  return {
      depthwise.epilogue, {operands.inputs.first(input_count), {&output, 1}}, depthwise.has_bias};
}

}  // namespace

SeparableConvolutionKernel::SeparableConvolutionKernel(const SeparableParameters& parameters,
                                                       const Operands& operands)
    : depthwise_inputs_(first_optional + (parameters.depthwise.has_bias ? 1 : 0) +
                        parameters.depthwise.epilogue.input_count - 1),
      depthwise_(simd::Combination::weighted_sum, parameters.depthwise.window, operands),
      depthwise_epilogue_(epilogue_between(parameters.depthwise, operands, depthwise_inputs_)),
      product_({.rows = depthwise_.window().output_pixels(),
                .depth = depthwise_.channels(),
                .columns = operands.output().shape.back()},
               operands.input(pointwise_filters).dtype,
               Epilogue(parameters.epilogue, operands, parameters.has_bias), operands.threads) {
  depthwise_.leave_prefetching_to_caller();
  product_.reserve_scratch(product_.most_rows() * depthwise_.channels());
}

void SeparableConvolutionKernel::launch(const Launch& launch) const {
  Epilogue::Steps storage;
  const simd::Finish finish = depthwise_epilogue_.steps(launch, storage);

  product_.run(launch, [&](const BlockedProduct::Task& task) {
    convolve_depthwise(task, finish);
    const auto next = depthwise_.window().inputs_after(task.rows, launch.input<float>(input));

    product_.multiply(task, 0, launch.input<float>(pointwise_filters), [&](Range depth) {
      return BlockedProduct::Left{{task.scratch + depth.first, depthwise_.channels()}, next};
    });
  });
}

void SeparableConvolutionKernel::convolve_depthwise(const BlockedProduct::Task& task,
                                                    const simd::Finish& finish) const {
  // Where the whole result would have to begin, for these pixels to lie in the scratch.
  auto* whole =
      reinterpret_cast<std::byte*>(task.scratch - task.rows.first * depthwise_.channels());
  const Launch part{task.launch.inputs.first(depthwise_inputs_), {&whole, 1}};

  depthwise_.combine(part, task.rows, part.input<float>(depthwise_filters), finish,
                     [](const PixelWindow::Run&) {});
  depthwise_epilogue_.run_rest(part, task.rows, {0, depthwise_.channels()});
}

}  // namespace headrace::cpu
