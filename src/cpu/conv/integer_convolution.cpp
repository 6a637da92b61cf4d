#include "cpu/conv/integer_convolution.h"

#include <algorithm>

namespace headrace::cpu {

IntegerConvolutionKernel::IntegerConvolutionKernel(const ConvolutionParameters& parameters,
                                                   const Operands& operands)
    : window_(parameters.window, operands.input(0)),
      groups_(parameters.groups),
      has_bias_(parameters.has_bias),
      channels_(operands.input(0).shape.back() / groups_),
      group_stride_(operands.input(BlockedIntegerProduct::right_zero_points).strides[0]),
      filter_stride_(operands.input(BlockedIntegerProduct::right_zero_points).strides[2]),
      product_({.rows = window_.output_pixels(),
                .depth = window_.taps() * channels_,
                .columns = operands.output().shape.back() / groups_,
                .groups = groups_},
               parameters.epilogue, operands, simd::integer_multipliers()[0]) {}

void IntegerConvolutionKernel::launch(const Launch& launch) const {
  using Operand = BlockedIntegerProduct::Operand;
  const IntegerPanels& panels = product_.panels();

  const auto* packed = launch.input<std::int32_t>(Operand::right);
  const ConstTile zero_points{launch.input(Operand::right_zero_points), group_stride_,
                              filter_stride_};
  const auto* bias =
      has_bias_ ? launch.input<std::int32_t>(Operand::right_zero_points + 1) : nullptr;

  product_.run(launch, [&](const BlockedIntegerProduct::Task& task) {
    for (std::int64_t group = 0; group < groups_; ++group) {
      set_rows(task, group);
      product_.multiply(task, group,
                        {packed + group * panels.word_count(), zero_points.from(group, 0),
                         has_bias_ ? bias + group * panels.columns.total() : nullptr});
    }
  });
}

void IntegerConvolutionKernel::set_rows(const BlockedIntegerProduct::Task& task,
                                        std::int64_t group) const {
  const auto* input = task.launch.input<std::uint8_t>(0) + group * channels_;
  const auto zero_point = *task.launch.input<std::uint8_t>(BlockedIntegerProduct::left_zero_points);
  std::int64_t row = 0;

  window_.for_each_run(task.rows, [&](const PixelWindow::Run& run) {
    for (std::int64_t column = run.columns.first; column < run.columns.end(); ++column) {
      product_.set_row(task, row++, find_patch(run, column, input, zero_point, task.scratch),
                       zero_point);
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
    std::fill_n(scratch, product_.panels().depth, padding);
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
