#include "cpu/conv/pool.h"

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {

PoolKernel::PoolKernel(const PoolParameters& parameters, const Operands& operands)
    : pooling_(parameters.pooling),
      is_signed_(operands.input(0).dtype == DataType::int8),
      pool_(pooling_ == Pooling::maximum ? simd::Combination::maximum : simd::Combination::sum,
            parameters.window, operands),
      divide_(function_routine(Function::divide, DataType::float32)) {
  const NhwcWindow& window = pool_.window();

  if (pool_.channels() == 1 && operands.input(0).dtype == DataType::float32 &&
      simd::can_pool_planes(window)) {
    pool_planes_ = simd::plane_pool_routine(window.width, pooling_);
    rows_ = SharedWork(window.batch * window.height.output,
                       static_cast<double>(window.width.output * (window.taps() + 2)) / 8,
                       operands.threads, /*multiple=*/8);
  }
}

void PoolKernel::launch(const Launch& launch) const {
  if (pool_planes_ != nullptr) {
    rows_.run([&](Range rows, int /*slot*/) {
      pool_planes_(pool_.window(), pooling_, launch.input<float>(0), rows, launch.output<float>());
    });
    return;
  }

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

void PoolKernel::divide_by_counts(const Launch& launch, const NhwcWindow::Run& run) const {
  const NhwcWindow& window = pool_.window();
  const std::int64_t lines = simd::counted_taps(pooling_, window.depth, run.layer) *
                             simd::counted_taps(pooling_, window.height, run.row);

  // Neighbours with one count, as all but those at the edges have, are divided together.
  for (std::int64_t first = 0, end = 0; first < run.columns.count; first = end) {
    const std::int64_t taps = simd::counted_taps(pooling_, window.width, run.columns.first + first);
    while (end < run.columns.count &&
           simd::counted_taps(pooling_, window.width, run.columns.first + end) == taps) {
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
