#pragma once

#include <limits>
#include <utility>

#include "cpu/gemm/macro_kernel.h"
#include "cpu/threads/task_memory.h"

namespace headrace::cpu {

struct GemmTask : GemmTasks::Task {
  const Launch& launch;

  /// The thread's part of the workspace. It begins with what `reserve_scratch` asked for.
  std::byte* workspace;

  /// For the whole output.
  const simd::PostOps& post_ops;
};

/// Rows times packed matrices, into a kernel's output, for any number format. It owns the blocking,
/// the threads, the prefetching and the epilogue. Matmul and the convolutions differ only in how
/// they find a task's rows.
template <class Format>
class Gemm {
 public:
  /// `sizes.rows` is the capacity: a launch may have fewer.
  Gemm(const Format& format, const GemmSizes& sizes, Epilogue epilogue, int threads)
      : kernel_(format),
        epilogue_(std::move(epilogue)),
        sizes_(sizes),
        blocking_(fitted(kernel_.blocking())),
        tasks_(blocking_, sizes, threads, std::numeric_limits<std::int64_t>::max()),
        format_bytes_(kernel_.scratch_bytes(most_rows())) {}

  const MacroKernel<Format>& macro_kernel() const { return kernel_; }

  std::int64_t most_rows() const { return tasks_.most_rows(); }

  /// Gives each thread that much of the workspace, beside what the format needs.
  void reserve_scratch(std::int64_t bytes) {
    scratch_bytes_ = next_multiple(bytes, cache_line_bytes);
  }

  std::size_t workspace_bytes() const { return tasks_.threads() * slot_bytes(); }

  /// For a matrix with dense rows, which is read where it lies.
  GemmRows rows_in_place(const GemmTask& task, const ConstTile& matrix, Range depth) const {
    // An empty matrix may have no address.
    if (depth.count == 0) {
      return {};
    }

    // Asking for memory that is not mapped is slow, since each request walks the page tables.
    const std::int64_t stride = matrix.row_stride;
    const std::int64_t next_rows = std::min(task.rows.count, task.later_rows);
    const bool is_worthwhile =
        depth.first == 0 && stride <= 2 * blocking_.passes.total() * matrix.column_stride;

    return {{matrix.from(task.rows.first, depth.first).data, stride},
            {matrix.row<std::byte>(task.rows.end()), is_worthwhile ? next_rows * stride : 0}};
  }

  /// Calls `work(task)` for each task.
  template <class Work>
  void run(const Launch& launch, const Work& work) const {
    run_tasks(tasks_, launch, work);
  }

  /// The same for only the first `rows` of each matrix. They get the bits that they would have
  /// among all, and the rest of the output is left alone.
  template <class Work>
  void run(const Launch& launch, std::int64_t rows, const Work& work) const {
    const GemmSizes sizes{sizes_.matrices, rows, sizes_.groups};
    run_tasks(GemmTasks(blocking_, sizes, tasks_.threads(), most_rows()), launch, work);
  }

  /// `find_rows(depth)` gives `GemmRows` for that range of the depth.
  template <class FindRows>
  void multiply(const GemmTask& task, std::int64_t group, const typename Format::Right& right,
                const FindRows& find_rows) const {
    using Prefetching = GemmBlock::Prefetching;
    const Range rows{task.matrix * sizes_.rows + task.rows.first, task.rows.count};
    const std::int64_t column = group * blocking_.panels.total();

    // The rest of an epilogue follows each strip, unless the whole block stays in the cache for it.
    const bool is_cached =
        keeps_weights() || kernel_.is_gemv(rows.count) || epilogue_.finished_bytes() == 1;
    const bool has_strips = epilogue_.has_rest() && (!is_cached || epilogue_.needs_staging());

    // The tiles of a small block are too brief for memory to answer in time.
    const std::int64_t lead = keeps_weights() && task.later_rows >= rows.count ? rows.count : 0;

    kernel_.multiply(
        {.rows = rows.count,
         .panels = task.panels,
         .result = epilogue_.output_of(task.launch).from(rows.first, column),
         .post_ops = task.post_ops.from(rows.first, column),
         .scratch = task.workspace + scratch_bytes_,
         .prefetching = task.follows_another ? Prefetching::rows : Prefetching::weights,
         .result_lead = lead,
         .epilogue = has_strips ? &epilogue_ : nullptr,
         .launch = &task.launch},
        right, find_rows);

    if (!has_strips) {
      finish(task, rows, column);
    }
  }

  /// Runs the rest of the epilogue on the task's panels of the group that begins at `column`.
  void finish(const GemmTask& task, Range rows, std::int64_t column) const {
    if (epilogue_.has_rest()) {
      const std::int64_t first = blocking_.panels[task.panels.first].first;
      const std::int64_t end = blocking_.panels[task.panels.end() - 1].end();
      epilogue_.run_rest(task.launch, rows, {column + first, end - first});
    }
  }

  const Epilogue& epilogue() const { return epilogue_; }

 private:
  GemmBlocking fitted(GemmBlocking blocking) const {
    if (sizes_.groups * blocking.packed_bytes > second_level_cache_bytes() / 4) {
      blocking.small_block_rows = 0;
    }
    blocking.cycles_per_row +=
        static_cast<double>(blocking.panels.total()) * epilogue_.cycles_per_element();
    return blocking;
  }

  /// Whether all weights stay in the second-level cache. Then blocks of rows are small, so that the
  /// operand and the result pass through memory in the order of their addresses.
  bool keeps_weights() const { return blocking_.small_block_rows > 0; }

  std::int64_t slot_bytes() const { return scratch_bytes_ + format_bytes_; }

  template <class Work>
  void run_tasks(const GemmTasks& tasks, const Launch& launch, const Work& work) const {
    Epilogue::PostOpStorage storage;
    const simd::PostOps post_ops = epilogue_.post_ops(launch, storage);

    tasks.run([&](const GemmTasks::Task& task, int slot) {
      const TaskMemory memory(launch, slot, slot_bytes());
      work(GemmTask{task, launch, memory.bytes(), post_ops});
    });
  }

  MacroKernel<Format> kernel_;
  Epilogue epilogue_;
  GemmSizes sizes_;

  /// The format's, fitted to the cache and the epilogue.
  GemmBlocking blocking_;
  GemmTasks tasks_;

  /// A thread's part of the workspace: the kernel's scratch, and then the format's.
  std::int64_t scratch_bytes_ = 0;
  std::int64_t format_bytes_;
};

}  // namespace headrace::cpu
