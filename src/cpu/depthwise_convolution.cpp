#include "cpu/depthwise_convolution.h"

namespace headrace::cpu {

bool DepthwiseConvolution::suits(const ConvolutionParameters& parameters,
                                 const Operands& operands) {
  return operands.input(0).shape[1] == parameters.groups &&
         operands.output().shape[1] == parameters.groups;
}

DepthwiseConvolution::DepthwiseConvolution(const ConvolutionParameters& parameters,
                                           const Operands& operands)
    : window_(parameters.window),
      channels_(parameters.groups),
      walk_(window_),
      strides_(PlaneStrides::of(operands)),
      routine_(simd::depthwise_routine(window_)),
      multiply_add_(simd::tap_routines().multiply_add),
      blocks_(channels_, walk_.output_size(),
              routine_ == nullptr
                  ? PlaneBlocks::most_positions
                  : PlaneBlocks::whole_runs(simd::DepthwiseBlock::tile_rows * window_[1].output)),
      epilogue_(parameters, operands) {
  const double cycles_per_tap = routine_ == nullptr ? 0.25 : 0.05;
  const double cycles_per_element =
      cycles_per_tap * static_cast<double>(walk_.taps()) + epilogue_.cycles_per_element();
  work_ = SharedWork(operands.output().shape[0] * blocks_.count(),
                     static_cast<double>(blocks_.size()) * cycles_per_element, operands.threads);
}

void DepthwiseConvolution::launch(const Launch& launch) const {
  work_.run([&](Range items, int /*slot*/) {
    for (std::int64_t item = items.first; item < items.end(); ++item) {
      const std::int64_t sample = item / blocks_.count();
      const Range channels = blocks_.planes(item % blocks_.count());
      const Range positions = blocks_.positions(item % blocks_.count());

      if (routine_ != nullptr) {
        sum_in_registers(launch, sample, channels, positions);
      } else {
        add_taps(launch, sample, channels, positions);
      }
    }
  });
}

void DepthwiseConvolution::sum_in_registers(const Launch& launch, std::int64_t sample,
                                            Range channels, Range positions) const {
  const std::int64_t width = window_[1].output;
  PlaneEpilogue::Steps storage;

  routine_({.height = window_[0],
            .width = window_[1],
            .channels = channels,
            .rows = {positions.first / width, positions.count / width},
            .input = launch.input<float>(0) + sample * channels_ * strides_.input,
            .weights = launch.input<float>(1),
            .output = launch.output<float>() + sample * channels_ * strides_.output,
            .strides = strides_,
            .finish = epilogue_.steps(launch, sample, 0, storage)});
  epilogue_.run_rest(launch, sample, channels, positions);
}

void DepthwiseConvolution::add_taps(const Launch& launch, std::int64_t sample, Range channels,
                                    Range positions) const {
  const std::int64_t plane = sample * channels_ + channels.first;
  const float* input = launch.input<float>(0) + plane * strides_.input;
  const float* weights = launch.input<float>(1) + channels.first * walk_.taps();
  float* output = launch.output<float>() + plane * strides_.output + positions.first;

  for (std::int64_t channel = 0; channel < channels.count; ++channel) {
    std::fill_n(output + channel * strides_.output, positions.count, 0.0F);
  }

  walk_.for_each_run(positions, [&](std::int64_t tap, Range run, std::int64_t source) {
    multiply_add_({.extent = {channels.count, run.count},
                   .source = input + source,
                   .source_stride = strides_.input,
                   .step = walk_.step(),
                   .target = output + run.first,
                   .target_stride = strides_.output,
                   .weights = weights + tap,
                   .weight_stride = walk_.taps()});
  });
  epilogue_.run(launch, sample, channels, positions);
}

}  // namespace headrace::cpu
