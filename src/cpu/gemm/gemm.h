#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/gemm/tasks.h"

namespace headrace::cpu {

struct GemmTask : GemmTasks::Task {
  const Launch& launch;

  /// The thread's part of the workspace. It begins with what `reserve_scratch` asked for.
  std::byte* workspace;

  /// For the whole output.
  const simd::PostOps& post_ops;

  template <class T = float>
  T* scratch() const {
    return reinterpret_cast<T*>(workspace);
  }
};

/// Some of the depth of a task's rows, as a kernel finds them for its format.
template <class Source>
struct GemmRows {
  Source source;

  /// What the next task's rows will come from. It is prefetched if the weights are near.
  simd::Prefetch upcoming{};
};

/// Rows times packed matrices, into a kernel's output: the loops around a micro-kernel, for any
/// number format (see formats/format.h). It owns the blocking, the threads, the prefetching and the
/// epilogue. Matmul and the convolutions differ only in how they find a task's rows.
///
/// A task takes the depth a pass at a time, and within that a panel at a time, while it prefetches
/// the next. docs/cpu.md has the reasons.
template <class Format>
class Gemm {
 public:
  using Right = typename Format::Right;

  /// `sizes.rows` is the capacity: a launch may have fewer.
  Gemm(const Format& format, const GemmSizes& sizes, Epilogue epilogue, int threads)
      : format_(format),
        epilogue_(std::move(epilogue)),
        sizes_(sizes),
        blocking_(fitted(format.blocking())),
        tasks_(blocking_, sizes, threads, std::numeric_limits<std::int64_t>::max()),
        format_bytes_(
            in_lines(most_for_left([&](Extent left) { return format.scratch_bytes(left); }))) {}

  const Format& format() const { return format_; }

  std::int64_t most_rows() const { return tasks_.most_rows(); }

  /// Gives each thread that much of the workspace, beside what the format needs.
  void reserve_scratch(std::int64_t bytes) { scratch_bytes_ = in_lines(bytes); }

  std::size_t workspace_bytes() const { return tasks_.threads() * slot_bytes(); }

  /// The most of `size_for(extent)` over the extents that `find_rows` is asked for.
  template <class SizeFor>
  std::int64_t most_for_left(const SizeFor& size_for) const {
    const Partition& passes = blocking_.passes;
    return std::max(
        size_for(Extent{most_rows(), passes.piece_size()}),
        size_for(Extent{std::min(most_rows(), blocking_.most_gemv_rows), passes.total()}));
  }

  /// For a float32 matrix that is read where it lies.
  GemmRows<simd::LeftRows> rows_in_place(const GemmTask& task, const float* matrix,
                                         std::int64_t stride, Range depth) const {
    // An empty matrix may have no address.
    if (depth.count == 0) {
      return {};
    }

    // Asking for memory that is not mapped is slow, since each request walks the page tables.
    const std::int64_t next_rows = std::min(task.rows.count, task.later_rows);
    const bool is_worthwhile = depth.first == 0 && stride <= 2 * blocking_.passes.total();

    return {{matrix + task.rows.first * stride + depth.first, stride},
            {reinterpret_cast<const std::byte*>(matrix + task.rows.end() * stride),
             is_worthwhile ? next_rows * stride * float_bytes : 0}};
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
  void multiply(const GemmTask& task, std::int64_t group, const Right& right,
                const FindRows& find_rows) const {
    const Block block{task, right, task.matrix * sizes_.rows + task.rows.first,
                      group * blocking_.panels.total(), task.workspace + scratch_bytes_};
    const auto pack = [&](const auto& rows, Range depth) {
      return format_.pack_left({task.rows.count, depth.count}, rows.source, block.scratch);
    };

    if (task.rows.count <= blocking_.most_gemv_rows) {
      const Range depth{0, blocking_.passes.total()};
      multiply_as_gemv(block, pack(find_rows(depth), depth));
      finish_block(block);
      return;
    }

    for (std::int64_t pass = 0; pass < pass_count(); ++pass) {
      const auto rows = find_rows(blocking_.passes[pass]);
      multiply_pass(block, pass, pack(rows, blocking_.passes[pass]), rows.upcoming);
    }
    if (!finishes_strips()) {
      finish_block(block);
    }
  }

 private:
  using Left = typename Format::Left;

  struct Block {
    const GemmTask& task;
    const Right& right;

    /// Of the output, where the task's first row meets the group's first column.
    std::int64_t row;
    std::int64_t column;

    /// The format's.
    std::byte* scratch;
  };

  static std::int64_t in_lines(std::int64_t bytes) {
    return next_multiple(bytes, cache_line_bytes);
  }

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

  /// Whether the rest of the epilogue follows each strip, or else the whole of a small block.
  bool finishes_strips() const {
    return epilogue_.has_rest() && (!keeps_weights() || blocking_.stages_sums);
  }

  /// A depth of zero still takes one, which writes zeros.
  std::int64_t pass_count() const { return std::max<std::int64_t>(blocking_.passes.count(), 1); }

  std::int64_t slot_bytes() const { return scratch_bytes_ + format_bytes_; }

  Tile output_of(const GemmTask& task) const {
    return float_tile(task.launch.output<float>(), sizes_.groups * blocking_.panels.total());
  }

  template <class Work>
  void run_tasks(const GemmTasks& tasks, const Launch& launch, const Work& work) const {
    Epilogue::PostOpStorage storage;
    const simd::PostOps post_ops = epilogue_.post_ops(launch, storage);

    tasks.run([&](const GemmTasks::Task& task, int slot) {
      work(GemmTask{task, launch, launch.workspace + slot * slot_bytes(), post_ops});
    });
  }

  void multiply_as_gemv(const Block& block, const Left& left) const;
  void multiply_pass(const Block& block, std::int64_t pass, const Left& left,
                     simd::Prefetch next_rows) const;
  void multiply_panel(const Block& block, std::int64_t panel, Range depth, const Left& left,
                      simd::Prefetch next) const;
  void finish_block(const Block& block) const;

  Format format_;
  Epilogue epilogue_;
  GemmSizes sizes_;
  GemmBlocking blocking_;
  GemmTasks tasks_;

  /// A thread's part of the workspace: the kernel's scratch, and then the format's.
  std::int64_t scratch_bytes_ = 0;
  std::int64_t format_bytes_;
};

template <class Format>
void Gemm<Format>::multiply_as_gemv(const Block& block, const Left& left) const {
  // Reading 400 MB on a Zen 5 core, this distance gave 33 GB/s, 2 KiB gave 31, and none 29.
  constexpr std::int64_t prefetch_distance_bytes = 8 << 10;
  const GemmTask& task = block.task;
  const Tile output = output_of(task).from(block.row, block.column);

  for (std::int64_t panel = task.panels.first; panel < task.panels.end(); ++panel) {
    const Range columns = blocking_.panels[panel];

    for (std::int64_t pass = 0; pass < pass_count(); ++pass) {
      const Range depth = blocking_.passes[pass];
      const simd::Prefetch weights = format_.memory_of(block.right, panel, depth);

      format_.multiply(
          left, format_.open_panel(block.right, panel, depth, task.rows.count, block.scratch),
          {.extent = {task.rows.count, columns.count},
           .depth = depth.count,
           .left_row = 0,
           .left_step = depth.first,
           .result = output.from(0, columns.first),
           .accumulates = pass > 0,
           .post_ops = pass + 1 == pass_count()
                           ? task.post_ops.from(block.row, block.column + columns.first)
                           : simd::PostOps(),
           .upcoming = {weights.start + prefetch_distance_bytes, weights.bytes},
           .result_lead = 0});
    }
  }
}

template <class Format>
void Gemm<Format>::multiply_pass(const Block& block, std::int64_t pass, const Left& left,
                                 simd::Prefetch next_rows) const {
  if (pass > 0) {
    checkpoint();
  }

  const Range panels = block.task.panels;
  const Range depth = blocking_.passes[pass];

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    simd::Prefetch next;
    if (block.task.follows_another) {
      const std::int64_t share = next_rows.bytes / panels.count;
      next = {next_rows.start + (panel - panels.first) * share, share};
    } else if (panel + 1 < panels.end()) {
      next = format_.memory_of(block.right, panel + 1, depth);
    } else if (pass + 1 < pass_count()) {
      next = format_.memory_of(block.right, panels.first, blocking_.passes[pass + 1]);
    }
    multiply_panel(block, panel, depth, left, next);
  }
}

template <class Format>
void Gemm<Format>::multiply_panel(const Block& block, std::int64_t panel, Range depth,
                                  const Left& left, simd::Prefetch next) const {
  const GemmTask& task = block.task;
  const Range columns = blocking_.panels[panel];
  const std::int64_t rows = task.rows.count;
  const auto opened = format_.open_panel(block.right, panel, depth, rows, block.scratch);

  const bool is_last_pass = depth.end() == blocking_.passes.total();
  const bool has_strips = is_last_pass && finishes_strips();
  const std::int64_t strip = has_strips ? GemmTasks::strip_rows(blocking_.uses_matrix_unit) : rows;
  const std::int64_t strip_bytes = has_strips ? divide_up(next.bytes, rows) * strip : next.bytes;

  alignas(cache_line_bytes)
      std::array<float, GemmTasks::strip_rows(true) * simd::most_panel_columns>
          staged;
  const bool is_staged = has_strips && blocking_.stages_sums;
  const Tile output = output_of(task);

  // The tiles of a small block are too brief for memory to answer in time.
  const std::int64_t lead = keeps_weights() && task.later_rows >= rows ? rows : 0;

  for (std::int64_t first = 0; first < rows; first += strip, next.start += strip_bytes) {
    const std::int64_t count = std::min(strip, rows - first);
    const simd::PostOps post_ops =
        task.post_ops.from(block.row + first, block.column + columns.first);
    const Tile sums = is_staged ? float_tile(staged.data(), columns.count)
                                : output.from(post_ops.row, post_ops.column);

    format_.multiply(
        left, opened,
        {.extent = {count, columns.count},
         .depth = depth.count,
         .left_row = first,
         .left_step = 0,
         .result = sums,
         .accumulates = depth.first > 0,
         .post_ops = is_last_pass ? post_ops : simd::PostOps(),
         .upcoming = {next.start, count == strip ? strip_bytes : strip_bytes / strip * count},
         .result_lead = lead});

    if (is_staged) {
      epilogue_.run_rest(task.launch, {post_ops.row, count}, {post_ops.column, columns.count},
                         sums);
    } else if (has_strips) {
      epilogue_.run_rest(task.launch, {post_ops.row, count}, {post_ops.column, columns.count});
    }
  }
}

template <class Format>
void Gemm<Format>::finish_block(const Block& block) const {
  if (epilogue_.has_rest()) {
    const Range panels = block.task.panels;
    const std::int64_t first = blocking_.panels[panels.first].first;
    const std::int64_t end = blocking_.panels[panels.end() - 1].end();
    epilogue_.run_rest(block.task.launch, {block.row, block.task.rows.count},
                       {block.column + first, end - first});
  }
}

}  // namespace headrace::cpu
