#pragma once

#include <cstdint>

#include "cpu/gemm/formats/format.h"
#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/threads/thread_pool.h"

namespace headrace::cpu {

struct GemmSizes {
  /// How many products there are, each with `rows` rows of the output.
  std::int64_t matrices = 1;
  std::int64_t rows = 0;

  /// How many times each task multiplies, each time into other columns of the output.
  std::int64_t groups = 1;
};

/// Shares products of matrices among threads. A task is a block of one matrix's rows times a group
/// of its panels.
class GemmTasks {
 public:
  struct Task {
    std::int64_t matrix;
    Range rows;
    Range panels;

    /// How many of the matrix's rows come after these.
    std::int64_t later_rows;

    /// Whether its thread has just done another with the same weights.
    bool follows_another;
  };

  /// A multiple of the height of every tile in vector registers, or else that of the matrix unit's.
  /// An epilogue follows after this many rows of a panel: with 6, its calls cost 5% more time.
  static constexpr std::int64_t strip_rows(bool uses_matrix_unit) {
    return uses_matrix_unit ? 2 * MatrixUnit::register_side : 24;
  }

  /// `blocking.small_block_rows` is zero unless the weights do stay in the cache. No block gets
  /// more than `most_rows`.
  GemmTasks(const GemmBlocking& blocking, const GemmSizes& sizes, int threads,
            std::int64_t most_rows);

  int threads() const { return threads_; }

  std::int64_t most_rows() const { return row_blocks_.piece_size(); }

  /// Calls `body(task, slot)` for each task.
  template <class Body>
  void run(const Body& body) const {
    const auto run_share = [&](std::int64_t share, int slot) {
      const MatrixUnit matrix_unit(uses_matrix_unit_);
      const Range tasks = shares_[share];
      for (std::int64_t index = tasks.first; index < tasks.end(); ++index) {
        body(task_at(index, index > tasks.first), slot);
      }
    };
    parallel_for(shares_.count(), threads_, run_share, cycles_);
  }

 private:
  Task task_at(std::int64_t index, bool follows_another) const;

  Partition row_blocks_;
  Partition panel_groups_;

  /// The tasks that a thread takes at once.
  Partition shares_;

  double cycles_ = 0;
  int threads_ = 1;
  bool uses_matrix_unit_ = false;
};

}  // namespace headrace::cpu
