#include "cpu/conv/separable_convolution.h"

namespace headrace::cpu {
namespace {

using Input = SeparableInput;

Epilogue epilogue_between(const ConvolutionParameters& depthwise, const Operands& operands,
                          std::size_t input_count) {
  Shape shape = operands.output().shape;
  shape.back() = operands.input(Input::data).shape.back();

  const Layout between = Layout::dense(DataType::float32, shape);
  const Layout* output = &between;
  return {depthwise.epilogue,
          {operands.inputs.first(input_count), {&output, 1}},
          Input::depthwise_bias};
}

}  // namespace

SeparableConvolutionKernel::SeparableConvolutionKernel(const SeparableParameters& parameters,
                                                       const Operands& operands)
    : depthwise_inputs_(parameters.epilogue.without_operands(operands.inputs).size()),
      depthwise_(simd::Combination::weighted_sum, parameters.depthwise.window, operands),
      depthwise_epilogue_(epilogue_between(parameters.depthwise, operands, depthwise_inputs_)),
      gemm_({depthwise_.channels(), operands.output().shape.back(), operands},
            {.rows = depthwise_.window().output_pixels()},
            Epilogue(parameters.epilogue, operands, Input::pointwise_bias), operands.threads) {
  depthwise_.leave_prefetching_to_caller();
  gemm_.reserve_scratch(gemm_.most_rows() * depthwise_.channels() * float_bytes);
}

void SeparableConvolutionKernel::launch(const Launch& launch) const {
  Epilogue::PostOpStorage storage;
  const simd::PostOps post_ops = depthwise_epilogue_.post_ops(launch, storage);

  gemm_.run(launch, [&](const GemmTask& task) {
    convolve_depthwise(task, post_ops);
    const auto next = depthwise_.window().inputs_after(task.rows, launch.input(Input::data));

    gemm_.multiply(task, 0, launch.input(Input::pointwise_filters), [&](Range depth) {
      return GemmRows{
          {task.workspace + depth.first * float_bytes, depthwise_.channels() * float_bytes}, next};
    });
  });
}

void SeparableConvolutionKernel::convolve_depthwise(const GemmTask& task,
                                                    const simd::PostOps& post_ops) const {
  // Where the whole result would have to begin, for these pixels to lie in the scratch.
  std::byte* whole = task.workspace - task.rows.first * depthwise_.channels() * float_bytes;
  const Launch part{task.launch.inputs.first(depthwise_inputs_), {&whole, 1}};

  depthwise_.combine({.input = part.input(Input::data),
                      .output = reinterpret_cast<float*>(task.workspace),
                      .weights = part.input<float>(Input::depthwise_filters),
                      .post_ops = post_ops},
                     task.rows, [](const NhwcWindow::Run&) {});
  depthwise_epilogue_.run_rest(part, task.rows, {0, depthwise_.channels()});
}

}  // namespace headrace::cpu
