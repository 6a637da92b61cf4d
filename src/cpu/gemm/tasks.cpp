#include "cpu/gemm/tasks.h"

#include <algorithm>

#include "platform/machine.h"

namespace headrace::cpu {
namespace {

Partition cut_rows(const GemmBlocking& blocking, std::int64_t rows, std::int64_t tasks_per_matrix) {
  const std::int64_t multiple = blocking.uses_matrix_unit ? MatrixUnit::register_side : 2;

  if (blocking.small_block_rows > 0) {
    const std::int64_t strip = GemmTasks::strip_rows(blocking.uses_matrix_unit);
    const std::int64_t blocks = rows / std::max(blocking.small_block_rows, strip);
    return Partition::into(next_multiple(blocks, tasks_per_matrix), rows,
                           blocks < 8 ? multiple : strip);
  }

  // A block takes a third of the cache, beside two panels and the passing result.
  const std::int64_t cached_rows =
      second_level_cache_bytes() / 3 / std::max<std::int64_t>(blocking.row_bytes, 1);

  std::int64_t blocks = divide_up(rows, std::max(cached_rows, blocking.least_block_rows));
  blocks = std::max(
      blocks, std::min(next_multiple(blocks, tasks_per_matrix), rows / blocking.least_block_rows));
  return Partition::into(blocks, rows, multiple);
}

}  // namespace

GemmTasks::GemmTasks(const GemmBlocking& blocking, const GemmSizes& sizes, int threads,
                     std::int64_t most_rows) {
  if (sizes.matrices == 0 || sizes.rows == 0 || blocking.panels.count() == 0) {
    return;
  }
  cycles_ = static_cast<double>(sizes.matrices * sizes.groups) * blocking.cycles_per_row *
            (static_cast<double>(sizes.rows) + blocking.fetching_rows);
  uses_matrix_unit_ = blocking.uses_matrix_unit;
  threads_ = useful_threads(threads, cycles_);

  const std::int64_t tasks_per_matrix = divide_up(threads_, sizes.matrices);
  row_blocks_ =
      Partition(sizes.rows,
                std::min(cut_rows(blocking, sizes.rows, tasks_per_matrix).piece_size(), most_rows));
  panel_groups_ =
      Partition::into(divide_up(tasks_per_matrix, row_blocks_.count()), blocking.panels.count());

  // Several shares for each thread, so that the others can make up for one that is late or slow.
  const std::int64_t tasks = sizes.matrices * row_blocks_.count() * panel_groups_.count();
  const std::int64_t rounds =
      std::max<std::int64_t>(threads_ == 1 ? 1 : 4, fewest_tasks(cycles_ / threads_));
  shares_ = Partition(tasks, blocking.small_block_rows > 0 ? tasks / (threads_ * rounds) : 1);
}

GemmTasks::Task GemmTasks::task_at(std::int64_t index, bool follows_another) const {
  // Small blocks are so brief that divisions would show, and mostly there is nothing to divide.
  const std::int64_t block = panel_groups_.count() == 1 ? index : index / panel_groups_.count();
  const std::int64_t matrix = block < row_blocks_.count() ? 0 : block / row_blocks_.count();
  const std::int64_t row_block = block - matrix * row_blocks_.count();

  return {.matrix = matrix,
          .rows = row_blocks_[row_block],
          .panels = panel_groups_[index - block * panel_groups_.count()],
          .later_rows = row_blocks_.total() - row_blocks_[row_block].end(),
          .follows_another = follows_another && row_block > 0};
}

}  // namespace headrace::cpu
