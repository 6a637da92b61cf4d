#include "cpu/direct_convolution.h"

namespace headrace::cpu {
namespace {

/// Each block of filters gathers the panel anew, which fewer filters than this would not repay.
constexpr std::int64_t least_block_filters = 24;

}  // namespace

DirectConvolution::DirectConvolution(const ConvolutionParameters& parameters,
                                     const Operands& operands)
    : groups_(parameters.groups),
      channels_(operands.input(0).shape[1] / groups_),
      filters_(operands.output().shape[1] / groups_),
      strides_(PlaneStrides::of(operands)),
      product_(parameters, channels_),
      epilogue_(parameters, operands) {
  if (operands.output().element_count() == 0) {
    return;
  }

  // Threads share panels. Where those are too few to share evenly, they share the filters too.
  const std::int64_t panels = operands.output().shape[0] * groups_ * product_.panels().count();
  const std::int64_t blocks = panels < 4 * operands.threads ? operands.threads : 1;
  filter_blocks_ = Partition::into(std::min(blocks, filters_ / least_block_filters), filters_, 2);

  work_ = SharedWork(panels * filter_blocks_.count(), product_.cycles(filter_blocks_[0].count),
                     operands.threads);
}

std::size_t DirectConvolution::workspace_bytes() const {
  return work_.threads() * product_.scratch_floats() * float_bytes;
}

void DirectConvolution::launch(const Launch& launch) const {
  const std::int64_t panels = product_.panels().count();

  work_.run([&](Range items, int slot) {
    float* scratch = reinterpret_cast<float*>(launch.workspace) + slot * product_.scratch_floats();

    for (std::int64_t item = items.first; item < items.end();) {
      const Range run{item % panels, std::min(panels - item % panels, items.end() - item)};
      multiply_panels(launch, item / panels, run, scratch);
      item += run.count;
    }
  });
}

void DirectConvolution::multiply_panels(const Launch& launch, std::int64_t job, Range panels,
                                        float* scratch) const {
  const Range block = filter_blocks_[job % filter_blocks_.count()];
  const std::int64_t matrix = job / filter_blocks_.count();
  const std::int64_t sample = matrix / groups_;

  const Range filters{matrix % groups_ * filters_ + block.first, block.count};
  const std::int64_t depth = channels_ * product_.walk().taps();
  const float* input = launch.input<float>(0) + matrix * channels_ * strides_.input;
  const float* weights = launch.input<float>(1) + filters.first * depth;
  float* planes = launch.output<float>() + (matrix * filters_ + block.first) * strides_.output;

  PlaneEpilogue::Steps storage;
  const simd::Finish finish = epilogue_.steps(launch, sample, filters.first, storage);

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const Range positions = product_.panels()[panel];
    product_.multiply({input, strides_.input}, {weights, filters.count, depth}, positions,
                      {planes, strides_.output, positions.first, finish}, scratch);
    epilogue_.run_rest(launch, sample, filters, positions);
  }
}

}  // namespace headrace::cpu
