#include "cpu/pool.h"

#include <limits>

#include "cpu/tile_routines.h"

namespace headrace::cpu {

PoolKernel::PoolKernel(const PoolParameters& parameters, const Operands& operands)
    : pooling_(parameters.pooling),
      combine_(pooling_ == Pooling::maximum ? simd::tap_routines().maximum
                                            : simd::tap_routines().add),
      divide_(function_routine(Function::divide, DataType::float32)),
      window_(parameters.window),
      walk_(window_),
      strides_(PlaneStrides::of(operands)),
      routine_(pooling_ == Pooling::maximum ? simd::tap_routines().maximum_pool(window_) : nullptr),
      counted_(pooling_ == Pooling::padded_mean ? with_padding_as_input(parameters.window)
                                                : parameters.window),
      blocks_(operands.output().shape[0] * operands.output().shape[1], walk_.output_size(),
              routine_ == nullptr ? PlaneBlocks::most_positions
                                  : PlaneBlocks::whole_runs(window_[1].output)),
      work_(blocks_.count(),
            0.25 * static_cast<double>(blocks_.size()) * static_cast<double>(walk_.taps()),
            operands.threads) {}

void PoolKernel::launch(const Launch& launch) const {
  work_.run([&](Range blocks, int /*slot*/) {
    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      pool_block(launch, blocks_.planes(block), blocks_.positions(block));
    }
  });
}

void PoolKernel::pool_block(const Launch& launch, Range planes, Range positions) const {
  if (routine_ != nullptr) {
    const std::int64_t width = window_[1].output;
    routine_({window_[0],
              window_[1],
              planes,
              {positions.first / width, positions.count / width},
              launch.input<float>(0),
              launch.output<float>(),
              strides_});
    return;
  }

  const float* input = launch.input<float>(0) + planes.first * strides_.input;
  const Tile block =
      float_tile(launch.output<float>(), strides_.output).from(planes.first, positions.first);

  const float start = pooling_ == Pooling::maximum ? -std::numeric_limits<float>::infinity() : 0;
  for (std::int64_t plane = 0; plane < planes.count; ++plane) {
    std::fill_n(block.row<float>(plane), positions.count, start);
  }

  walk_.for_each_run(positions, [&](std::int64_t /*tap*/, Range run, std::int64_t source) {
    combine_({.extent = {planes.count, run.count},
              .source = input + source,
              .source_stride = strides_.input,
              .step = walk_.step(),
              .target = block.row<float>(0) + run.first,
              .target_stride = strides_.output});
  });

  if (pooling_ == Pooling::mean || pooling_ == Pooling::padded_mean) {
    divide_by_counts(block, planes.count, positions);
  }
}

void PoolKernel::divide_by_counts(const Tile& block, std::int64_t planes, Range positions) const {
  std::array<float, PlaneBlocks::most_positions> counts{};
  counted_.for_each_run(positions, [&](std::int64_t /*tap*/, Range run, std::int64_t /*source*/) {
    for (float& count : std::span(counts).subspan(run.first, run.count)) {
      ++count;
    }
  });

  const std::array<ConstTile, 2> operands = {block, float_tile(counts.data(), 0)};
  divide_({planes, positions.count}, operands.data(), block);
}

}  // namespace headrace::cpu
