#include "cpu/conv/integer_convolution.h"

#include <algorithm>

namespace headrace::cpu {

IntegerConvolutionKernel::IntegerConvolutionKernel(const ConvolutionParameters& parameters,
                                                   const Operands& operands)
    : window_(parameters.window, operands.input(0)),
      groups_(parameters.groups),
      channels_(operands.input(0).shape.back() / groups_),
      group_stride_(operands.input(ByteGemmFormat::right_zero_points).strides[0]),
      filter_stride_(operands.input(ByteGemmFormat::right_zero_points).strides[2]),
      gemm_({IntegerPanels(window_.taps() * channels_, operands.output().shape.back() / groups_),
             parameters.epilogue, operands, simd::integer_micro_kernels()[0]},
            {.rows = window_.output_pixels(), .groups = groups_},
            Epilogue(parameters.epilogue, operands), operands.threads) {
  gemm_.reserve_scratch(gemm_.format().panels().depth);
}

template <class Visitor>
void IntegerConvolutionKernel::for_each_patch(const GemmTask& task, std::int64_t group,
                                              const Visitor& visit) const {
  const auto* input = task.launch.input<std::uint8_t>(0) + group * channels_;
  const auto zero_point = *task.launch.input<std::uint8_t>(ByteGemmFormat::left_zero_points);

  window_.for_each_run(task.rows, [&](const PixelWindow::Run& run) {
    for (std::int64_t column = run.columns.first; column < run.columns.end(); ++column) {
      visit({find_patch(run, column, input, zero_point, task.scratch<std::uint8_t>()), zero_point});
    }
  });
}

void IntegerConvolutionKernel::launch(const Launch& launch) const {
  using Operand = ByteGemmFormat::Operand;
  const IntegerPanels& panels = gemm_.format().panels();

  const auto* packed = launch.input<std::int32_t>(Operand::right);
  const ConstTile zero_points{launch.input(Operand::right_zero_points), group_stride_,
                              filter_stride_};
  const auto* bias = launch.optional_input<std::int32_t>(IntegerConvolutionInput::bias);

  gemm_.run(launch, [&](const GemmTask& task) {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const auto patches = [&](const auto& visit) { for_each_patch(task, group, visit); };
      gemm_.multiply(task, group,
                     {packed + group * panels.word_count(), zero_points.from(group, 0),
                      bias != nullptr ? bias + group * panels.columns.total() : nullptr},
                     [&](Range /*depth*/) { return GemmRows<decltype(patches)>{patches}; });
    }
  });
}

const std::uint8_t* IntegerConvolutionKernel::find_patch(const PixelWindow::Run& run,
                                                         std::int64_t column,
                                                         const std::uint8_t* input,
                                                         std::uint8_t padding,
                                                         std::uint8_t* scratch) const {
  const PixelWindow::Axis& depth = window_.depth;
  const PixelWindow::Axis& height = window_.height;
  const PixelWindow::Axis& width = window_.width;

  const Range layers = taps_inside(depth, run.layer);
  const Range rows = taps_inside(height, run.row);
  const Range taps = taps_inside(width, column);

  const auto pixel_at = [&](std::int64_t layer, std::int64_t row, std::int64_t tap) {
    return input + run.sample * window_.sample_step + depth.locate(run.layer, layer) * depth.step +
           height.locate(run.row, row) * height.step + width.locate(column, tap) * width.step;
  };

  if (layers.count * rows.count * taps.count < window_.taps()) {
    std::fill_n(scratch, gemm_.format().panels().depth, padding);
  } else if (window_.taps() == 1) {
    return pixel_at(0, 0, 0);
  }

  const bool joins_taps = width.dilation == 1 && width.step == channels_;
  const std::int64_t piece_taps = joins_taps ? taps.count : 1;

  for (std::int64_t layer = layers.first; layer < layers.end(); ++layer) {
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      std::uint8_t* line = scratch + (layer * height.taps + row) * width.taps * channels_;

      for (std::int64_t tap = taps.first; tap < taps.end(); tap += piece_taps) {
        std::copy_n(pixel_at(layer, row, tap), piece_taps * channels_, line + tap * channels_);
      }
    }
  }
  return scratch;
}

}  // namespace headrace::cpu
