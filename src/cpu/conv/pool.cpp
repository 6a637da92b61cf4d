#include "cpu/conv/pool.h"

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {

PoolKernel::PoolKernel(const PoolParameters& parameters, const Operands& operands)
    : pooling_(parameters.pooling),
      is_signed_(operands.input(0).dtype == DataType::int8),
      pool_(pooling_ == Pooling::maximum ? simd::Combination::maximum : simd::Combination::sum,
            parameters.window, operands),
      divide_(function_routine(Function::divide, DataType::float32)) {}

void PoolKernel::launch(const Launch& launch) const {
  const auto* zero_point = launch.optional_input<float>(1);

  pool_.share([&](Range pixels, int /*slot*/) {
    pool_.combine({.input = launch.input(0),
                   .output = launch.output<float>() + pixels.first * pool_.channels(),
                   .is_signed = is_signed_,
                   .zero_point = zero_point == nullptr ? 0 : static_cast<int>(*zero_point)},
                  pixels, [&](const NhwcWindow::Run& run) {
                    if (pooling_ == Pooling::mean || pooling_ == Pooling::padded_mean) {
                      divide_by_counts(launch, run);
                    }
                  });
  });
}

std::int64_t PoolKernel::counted_taps(const WindowAxis& axis, std::int64_t position) const {
  return pooling_ == Pooling::mean
             ? taps_inside(axis, position).count
             : taps_between(axis, position, -axis.padding_before, axis.input + axis.padding_after)
                   .count;
}

void PoolKernel::divide_by_counts(const Launch& launch, const NhwcWindow::Run& run) const {
  const NhwcWindow& window = pool_.window();
  const std::int64_t lines =
      counted_taps(window.depth, run.layer) * counted_taps(window.height, run.row);

  // Neighbours with one count, as all but those at the edges have, are divided together.
  for (std::int64_t first = 0, end = 0; first < run.columns.count; first = end) {
    const std::int64_t taps = counted_taps(window.width, run.columns.first + first);
    while (end < run.columns.count && counted_taps(window.width, run.columns.first + end) == taps) {
      ++end;
    }

    const auto count = static_cast<float>(lines * taps);
    const Tile sums =
        float_tile(launch.output<float>(), pool_.channels()).from(run.pixel + first, 0);
    const std::array<ConstTile, 2> operands = {
        sums, ConstTile{reinterpret_cast<const std::byte*>(&count), 0, 0}};
    divide_({1, (end - first) * pool_.channels()}, operands.data(), sums);
  }
}

}  // namespace headrace::cpu
