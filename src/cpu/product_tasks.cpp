#include "cpu/product_tasks.h"

#include <algorithm>

#include "cpu/machine.h"

namespace headrace::cpu {

ProductTasks::ProductTasks(const Work& work, int threads) {
  if (work.matrices == 0 || work.rows == 0 || work.panels == 0) {
    return;
  }
  matrices_ = work.matrices;
  threads_ = useful_threads(threads, work.cycles);

  // A block takes a third of the cache, beside two panels and the passing result.
  const std::int64_t cached_rows =
      second_level_cache_bytes() / 3 / std::max<std::int64_t>(work.row_bytes, 1);
  const std::int64_t tasks_per_matrix = divide_up(threads_, matrices_);

  std::int64_t blocks = divide_up(work.rows, std::max(cached_rows, work.least_block_rows));
  blocks = std::max(
      blocks, std::min(next_multiple(blocks, tasks_per_matrix), work.rows / work.least_block_rows));

  row_blocks_ = Partition::into(blocks, work.rows);
  panel_groups_ = Partition::into(divide_up(tasks_per_matrix, row_blocks_.count()), work.panels);
}

}  // namespace headrace::cpu
