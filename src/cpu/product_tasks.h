#pragma once

#include <cstdint>

#include "cpu/thread_pool.h"

namespace headrace::cpu {

/// Shares products of matrices among threads. A task is a block of one matrix's rows times a group
/// of its panels.
class ProductTasks {
 public:
  struct Work {
    std::int64_t matrices = 1;
    std::int64_t rows = 0;
    std::int64_t panels = 0;

    /// What one thread would take for all of it.
    double cycles = 0;

    /// What must stay in the second-level cache for each row of a block, while the panels pass.
    std::int64_t row_bytes = 0;

    /// Threads share panels where they would get fewer rows than this.
    std::int64_t least_block_rows = 0;
  };

  struct Task {
    std::int64_t matrix;
    Range rows;
    Range panels;
  };

  ProductTasks() = default;

  ProductTasks(const Work& work, int threads);

  int threads() const { return threads_; }

  std::int64_t most_rows() const { return row_blocks_.piece_size(); }

  /// Calls `body(task, slot)` for each task.
  template <class Body>
  void run(const Body& body) const {
    const std::int64_t count = matrices_ * row_blocks_.count() * panel_groups_.count();

    parallel_for(count, threads_, [&](std::int64_t index, int slot) {
      const std::int64_t block = index / panel_groups_.count();
      body(Task{block / row_blocks_.count(), row_blocks_[block % row_blocks_.count()],
                panel_groups_[index % panel_groups_.count()]},
           slot);
    });
  }

 private:
  std::int64_t matrices_ = 0;
  Partition row_blocks_;
  Partition panel_groups_;
  int threads_ = 1;
};

}  // namespace headrace::cpu
