#include "cpu/conv/tapwise_convolution.h"

namespace headrace::cpu {
namespace {

/// The most steps that divide a tap's channels evenly, and that a pass may have.
std::int64_t tap_pass_depth(std::int64_t channels) {
  std::int64_t depth = std::min(channels, FloatGemmFormat::most_pass_depth);
  while (depth > 1 && channels % depth != 0) {
    --depth;
  }
  return depth;
}

/// The time of an axis' taps by themselves, as a share of that with all its padding.
double share_of_time(const WindowAxis& axis, bool is_width) {
  std::int64_t total = 0;
  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    // A segment ends with its row, unless it has all of it. A tile of under 4 pixels waits for its
    // own sums, and 7 pixels leave one such.
    const std::int64_t count = outputs_seeing(axis, tap).count;
    const bool is_cut = is_width && count > 0 && (count < axis.output || axis.stride > 1);
    total += is_cut && (count < 4 || count == 7) ? next_multiple(count, 4) : count;
  }
  return static_cast<double>(total) / static_cast<double>(axis.taps * axis.output);
}

}  // namespace

bool TapwiseConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  // Storing a tile's sums after each pass and loading them again takes as long as so many steps.
  constexpr double steps_per_pass = 8;

  const std::int64_t depth = tap_pass_depth(operands.input(0).shape.back() / parameters.groups);
  if (operands.input(1).dtype != DataType::float32 || operands.output().element_count() == 0 ||
      depth == 0) {
    return false;
  }

  const Window window = parameters.whole_window();
  double share = 1 + steps_per_pass / static_cast<double>(depth);
  for (const WindowAxis& axis : window) {
    share *= share_of_time(axis, &axis == &window.back());
  }

  // The estimate is rough, and leaves out the clearing of the sums.
  return share < 0.92;
}

TapwiseConvolution::TapwiseConvolution(const ConvolutionParameters& parameters,
                                       const Operands& operands)
    : window_(parameters.window, operands.input(0)),
      groups_(parameters.groups),
      channels_(operands.input(0).shape.back() / groups_),
      gemm_({Panels(window_.taps() * channels_, operands.output().shape.back() / groups_),
             tap_pass_depth(channels_)},
            {.rows = window_.output_pixels(), .groups = groups_}, Epilogue(parameters, operands),
            operands.threads) {
  gemm_.reserve_scratch(gemm_.most_rows() * std::int64_t{sizeof(Segment)});
}

void TapwiseConvolution::launch(const Launch& launch) const {
  gemm_.run(launch, [&](const GemmTask& task) {
    for (std::int64_t group = 0; group < groups_; ++group) {
      convolve_group(task, group);
    }
  });
}

std::span<const TapwiseConvolution::Segment> TapwiseConvolution::find_segments(
    const GemmTask& task, std::int64_t tap) const {
  const NhwcWindow::Axis& width = window_.width;
  const std::int64_t line = tap / width.taps;
  const Range seeing = outputs_seeing(width, tap % width.taps);

  auto* segments = reinterpret_cast<Segment*>(task.workspace);
  std::size_t count = 0;

  window_.for_each_run(task.rows, [&](const NhwcWindow::Run& run) {
    const std::int64_t z = window_.depth.locate(run.layer, line / window_.height.taps);
    const std::int64_t y = window_.height.locate(run.row, line % window_.height.taps);
    const std::int64_t first = std::max(seeing.first, run.columns.first);
    const std::int64_t end = std::min(seeing.end(), run.columns.end());
    if (z < 0 || z >= window_.depth.input || y < 0 || y >= window_.height.input || first >= end) {
      return;
    }

    const Segment found{
        {run.pixel + first - run.columns.first - task.rows.first, end - first},
        window_.line_offset(run.sample, z, y) + width.locate(first, tap % width.taps) * width.step};

    Segment* last = count == 0 ? nullptr : &segments[count - 1];
    if (last != nullptr && last->pixels.end() == found.pixels.first &&
        last->offset + last->pixels.count * width.stride * width.step == found.offset) {
      last->pixels.count += found.pixels.count;
    } else {
      segments[count++] = found;
    }
  });
  return {segments, count};
}

void TapwiseConvolution::convolve_group(const GemmTask& task, std::int64_t group) const {
  const MacroKernel<FloatGemmFormat>& kernel = gemm_.macro_kernel();
  const GemmBlocking& blocking = kernel.blocking();
  const std::int64_t column = group * blocking.panels.total();

  const float* input = task.launch.input<float>(0) + group * channels_;
  const std::byte* filters = task.launch.input(1) + group * blocking.packed_bytes;
  const std::int64_t stride = window_.width.stride * window_.width.step;

  // Products of no steps clear the sums first, and take them through the post-ops last.
  GemmBlock block{.rows = task.rows.count,
                  .panels = task.panels,
                  .result = gemm_.epilogue().output_of(task.launch).from(task.rows.first, column)};
  kernel.multiply_steps(block, filters, input, 0, {0, 0});
  block.accumulates = true;

  for (std::int64_t pass = 0; pass < blocking.passes.count(); ++pass) {
    const Range depth = blocking.passes[pass];
    const std::int64_t tap = depth.first / channels_;
    const std::span segments = find_segments(task, tap);

    std::int64_t pixels = 0;
    for (const Segment& segment : segments) {
      pixels += segment.pixels.count;
    }
    checkpoint();

    for (std::int64_t panel = task.panels.first; pixels > 0 && panel < task.panels.end(); ++panel) {
      simd::Prefetch next = kernel.weights_after(block, filters, panel, pass);
      const std::int64_t pixel_bytes = next.bytes / pixels;

      for (const Segment& segment : segments) {
        next.bytes = segment.pixels.count * pixel_bytes;
        kernel.multiply_steps({.rows = segment.pixels.count,
                               .panels = {panel, 1},
                               .result = block.result.from(segment.pixels.first, 0),
                               .accumulates = true,
                               .next_weights = next},
                              filters, input + segment.offset - tap * channels_, stride, depth);
        next.start += next.bytes;
      }
    }
  }

  block.post_ops = task.post_ops.from(task.rows.first, column);
  kernel.multiply_steps(block, filters, input, 0, {blocking.passes.total(), 0});
  gemm_.finish(task, task.rows, column);
}

}  // namespace headrace::cpu
