#include "cpu/gemm/product_tasks.h"

#include <algorithm>

#include "platform/machine.h"

namespace headrace::cpu {
namespace {

Partition cut_rows(const ProductTasks::Work& work, std::int64_t tasks_per_matrix) {
  const std::int64_t multiple = work.uses_matrix_unit ? MatrixUnit::register_side : 2;

  if (work.small_block_rows > 0) {
    const std::int64_t blocks = work.rows / work.small_block_rows;
    return Partition::into(next_multiple(blocks, tasks_per_matrix), work.rows,
                           blocks < 8 ? multiple : ProductTasks::strip_rows(work.uses_matrix_unit));
  }

  // A block takes a third of the cache, beside two panels and the passing result.
  const std::int64_t cached_rows =
      second_level_cache_bytes() / 3 / std::max<std::int64_t>(work.row_bytes, 1);

  std::int64_t blocks = divide_up(work.rows, std::max(cached_rows, work.least_block_rows));
  blocks = std::max(
      blocks, std::min(next_multiple(blocks, tasks_per_matrix), work.rows / work.least_block_rows));
  return Partition::into(blocks, work.rows, multiple);
}

}  // namespace

ProductTasks::ProductTasks(const Work& work, int threads) {
  if (work.matrices == 0 || work.rows == 0 || work.panels == 0) {
    return;
  }
  cycles_ = work.cycles;
  uses_matrix_unit_ = work.uses_matrix_unit;
  threads_ = useful_threads(threads, work.cycles);

  const std::int64_t tasks_per_matrix = divide_up(threads_, work.matrices);
  row_blocks_ = cut_rows(work, tasks_per_matrix);
  panel_groups_ = Partition::into(divide_up(tasks_per_matrix, row_blocks_.count()), work.panels);

  // Several shares for each thread, so that the others can make up for one that is late or slow.
  const std::int64_t tasks = work.matrices * row_blocks_.count() * panel_groups_.count();
  const std::int64_t rounds =
      std::max<std::int64_t>(threads_ == 1 ? 1 : 4, fewest_tasks(work.cycles / threads_));
  shares_ = Partition(tasks, work.small_block_rows > 0 ? tasks / (threads_ * rounds) : 1);
}

ProductTasks::Task ProductTasks::task_at(std::int64_t index, bool follows_another) const {
  // Small blocks are so brief that divisions would show, and mostly there is nothing to divide.
  const std::int64_t block = panel_groups_.count() == 1 ? index : index / panel_groups_.count();
  const std::int64_t matrix = block < row_blocks_.count() ? 0 : block / row_blocks_.count();
  const std::int64_t row_block = block - matrix * row_blocks_.count();

  return {.matrix = matrix,
          .rows = row_blocks_[row_block],
          .panels = panel_groups_[index - block * panel_groups_.count()],
          .follows_another = follows_another && row_block > 0};
}

}  // namespace headrace::cpu
