#include "cpu/convolution.h"

namespace headrace::cpu {
namespace {

/// Each block of filters gathers the panel anew, which fewer filters than this would not repay.
constexpr std::int64_t least_block_filters = 24;

}  // namespace

ConvolutionKernel::ConvolutionKernel(const ConvolutionParameters& parameters,
                                     const Operands& operands)
    : groups_(parameters.groups),
      channels_(operands.input(0).shape[1] / groups_),
      filters_(operands.output().shape[1] / groups_),
      product_(parameters.window, channels_),
      depthwise_blocks_(groups_, product_.walk().output_size()),
      multiply_add_(simd::tap_routines().multiply_add),
      epilogue_(parameters, operands) {
  if (operands.output().element_count() == 0) {
    return;
  }

  const std::int64_t batch = operands.output().shape[0];
  if (is_depthwise()) {
    const double cycles_per_element =
        0.25 * static_cast<double>(product_.walk().taps()) + epilogue_.cycles_per_element();
    work_ = SharedWork(batch * depthwise_blocks_.count(),
                       static_cast<double>(depthwise_blocks_.size()) * cycles_per_element,
                       operands.threads);
    return;
  }

  // Threads share panels. Where those are too few to share evenly, they share the filters too.
  const std::int64_t panels = batch * groups_ * product_.panels().count();
  const std::int64_t blocks = panels < 4 * operands.threads ? operands.threads : 1;
  filter_blocks_ = Partition::into(std::min(blocks, filters_ / least_block_filters), filters_);

  work_ = SharedWork(panels * filter_blocks_.count(), product_.cycles(filter_blocks_.piece_size()),
                     operands.threads);
}

std::size_t ConvolutionKernel::workspace_bytes() const {
  return is_depthwise() ? 0 : work_.threads() * product_.scratch_floats() * float_bytes;
}

void ConvolutionKernel::launch(const Launch& launch) const {
  work_.run([&](Range items, int slot) {
    for (std::int64_t item = items.first; item < items.end(); ++item) {
      if (is_depthwise()) {
        add_taps(launch, item);
      } else {
        auto* workspace = reinterpret_cast<float*>(launch.workspace);
        multiply_panel(launch, item, workspace + slot * product_.scratch_floats());
      }
    }
  });
}

void ConvolutionKernel::multiply_panel(const Launch& launch, std::int64_t item,
                                       float* scratch) const {
  const WindowWalk& walk = product_.walk();
  const std::int64_t panels = product_.panels().count();

  const std::int64_t panel = item % panels;
  const Range block = filter_blocks_[item / panels % filter_blocks_.count()];
  const std::int64_t matrix = item / panels / filter_blocks_.count();

  const Range positions = product_.panels()[panel];
  const Range filters{matrix % groups_ * filters_ + block.first, block.count};
  const std::int64_t depth = channels_ * walk.taps();
  const Tile output = float_tile(launch.output<float>(), walk.output_size());

  product_.multiply(launch.input<float>(0) + matrix * channels_ * walk.input_size(),
                    {launch.input<float>(1) + filters.first * depth, filters.count, depth}, panel,
                    output.from(matrix * filters_ + block.first, positions.first), scratch);
  epilogue_.run(launch, matrix / groups_, filters, positions);
}

void ConvolutionKernel::add_taps(const Launch& launch, std::int64_t item) const {
  const WindowWalk& walk = product_.walk();
  const std::int64_t sample = item / depthwise_blocks_.count();
  const Range channels = depthwise_blocks_.planes(item % depthwise_blocks_.count());
  const Range positions = depthwise_blocks_.positions(item % depthwise_blocks_.count());

  const std::int64_t plane = sample * groups_ + channels.first;
  const float* input = launch.input<float>(0) + plane * walk.input_size();
  const float* weights = launch.input<float>(1) + channels.first * walk.taps();
  float* output = launch.output<float>() + plane * walk.output_size() + positions.first;

  for (std::int64_t channel = 0; channel < channels.count; ++channel) {
    std::fill_n(output + channel * walk.output_size(), positions.count, 0.0F);
  }

  walk.for_each_run(positions, [&](std::int64_t tap, Range run, std::int64_t source) {
    multiply_add_({.extent = {channels.count, run.count},
                   .source = input + source,
                   .source_stride = walk.input_size(),
                   .step = walk.step(),
                   .target = output + run.first,
                   .target_stride = walk.output_size(),
                   .weights = weights + tap,
                   .weight_stride = walk.taps()});
  });
  epilogue_.run(launch, sample, channels, positions);
}

}  // namespace headrace::cpu
