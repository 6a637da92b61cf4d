#include "cpu/conv/separable_blocking.h"

#include <numeric>

namespace headrace::cpu {
namespace {

/// Whole tiles of the products and of the depthwise sums.
constexpr std::int64_t column_multiple = 24;

/// With fewer, a product's calls and its weights' way from the second-level cache would show.
constexpr std::int64_t step_pixels = 192;

}  // namespace

SeparableBlocking::SeparableBlocking(const NhwcWindow& window, const Layers& layers, int threads) {
  const WindowAxis& height = window.height;
  const std::int64_t width = window.width.output;
  const std::int64_t rows = window.batch * window.depth.output * height.output;
  if (rows * width * layers.filters == 0) {
    return;
  }

  cycles_ = static_cast<double>(rows * width) * layers.cycles;
  threads_ = useful_threads(threads, cycles_);

  // Each band expands its halo again, so it should be at least as high.
  const std::int64_t halo =
      layers.expands ? std::max<std::int64_t>(height.inputs_under(1) - height.stride, 0) : 0;
  const std::int64_t most_bands =
      std::max<std::int64_t>(rows / std::max(layers.pool.rows, halo), 1);

  // A step's rows and those under it stay in the second-level cache, beside the weights and what
  // passes.
  const std::int64_t least_rows = std::lcm(layers.pool.rows, layers.tile_rows);
  const std::int64_t column_bytes =
      (std::min(height.inputs_under(least_rows), height.input) * window.width.stride + least_rows) *
      layers.channels * float_bytes;
  const std::int64_t cached_columns =
      second_level_cache_bytes() / 2 / std::max<std::int64_t>(column_bytes, 1);

  const std::int64_t tasks = std::max<std::int64_t>(threads_, fewest_tasks(cycles_));
  strips_ =
      Partition::into(std::max(divide_up(width, cached_columns + 1), divide_up(tasks, most_bands)),
                      width, column_multiple * layers.pool.columns);
  strips_ = Partition(width, std::min(strips_.piece_size(), width));

  // Several tasks for each thread let the others make up for one that is late or slow.
  const std::int64_t rounds =
      threads_ == 1 ? 1
                    : std::clamp<std::int64_t>(
                          rows / threads_ / std::max<std::int64_t>(32 * halo, layers.pool.rows), 1,
                          useful_threads(4, cycles_ / threads_ / 4));
  const std::int64_t wanted = next_multiple(std::max(tasks, threads_ * rounds), threads_);
  const std::int64_t bands =
      next_multiple(divide_up(wanted, strips_.count()),
                    threads_ / std::gcd<std::int64_t>(threads_, strips_.count()));
  bands_ = Partition::into(std::min(bands, most_bands), rows, layers.pool.rows);

  const std::int64_t groups =
      strips_.count() > 1 ? 1 : std::min(step_pixels / least_rows, cached_columns) / width;
  const std::int64_t steps =
      divide_up(bands_.piece_size(), std::max<std::int64_t>(groups, 1) * least_rows);
  step_rows_ = std::min(Partition::into(steps, bands_.piece_size(), least_rows).piece_size(),
                        bands_.piece_size());

  // A step may reach into further samples, whose inputs need not follow at the stride's pace.
  const std::int64_t crossings = divide_up(step_rows_ - 1, height.output);
  const std::int64_t unseen = std::max<std::int64_t>(height.padding_before - height.reach() - 1, 0);
  const std::int64_t gap =
      std::max<std::int64_t>(height.input + unseen - height.output * height.stride, 0);
  step_input_ = {
      std::min(height.inputs_under(step_rows_) + crossings * gap, (crossings + 1) * height.input),
      std::min(window.width.inputs_under(strip_columns()), window.width.input)};
}

}  // namespace headrace::cpu
