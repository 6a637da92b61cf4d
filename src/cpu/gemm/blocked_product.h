#pragma once

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/panels.h"
#include "cpu/gemm/product_tasks.h"

namespace headrace::cpu {

/// Rows times packed matrices, into a kernel's output: the loops of matmul and of convolution. A
/// task is a block of rows times a group of panels. It takes the depth a block at a time, and
/// within that a panel at a time, while it prefetches the next. docs/cpu.md has the reasons.
class BlockedProduct {
 public:
  struct Task : ProductTasks::Task {
    const Launch& launch;

    /// What `reserve_scratch` asked for.
    float* scratch;

    /// For the whole output.
    const simd::Finish& finish;
  };

  /// Some of the depth of a task's rows, in float32.
  struct Left {
    LeftRows rows;

    /// What the next task's rows will come from. It is prefetched if the weights are near.
    simd::Prefetch upcoming;
  };

  /// `operands` is the type of the packed matrices.
  BlockedProduct(const ProductSizes& sizes, DataType operands, Epilogue epilogue, int threads);

  const Panels& panels() const { return panels_; }

  int threads() const { return tasks_.threads(); }

  std::int64_t most_rows() const { return tasks_.most_rows(); }

  /// Gives each thread that many floats of the workspace, beside those that the product needs.
  void reserve_scratch(std::int64_t floats) { scratch_floats_ = whole_lines(floats); }

  std::size_t workspace_bytes() const { return threads() * slot_floats() * float_bytes; }

  /// For a matrix that is read where it lies.
  Left left_in_place(const Task& task, const float* matrix, std::int64_t stride, Range depth) const;

  /// The most of `floats_for(extent)` over the extents that `left_of` is asked for.
  template <class FloatsFor>
  std::int64_t most_for_left(const FloatsFor& floats_for) const {
    return std::max(floats_for(Extent{most_rows(), depth_blocks_.piece_size()}),
                    floats_for(Extent{std::min(most_rows(), most_thin_rows), panels_.depth()}));
  }

  /// Calls `work(task)` for each task.
  template <class Work>
  void run(const Launch& launch, const Work& work) const {
    Epilogue::Steps storage;
    const simd::Finish finish = epilogue_.steps(launch, storage);

    tasks_.run([&](const ProductTasks::Task& task, int slot) {
      work(Task{task, launch, reinterpret_cast<float*>(launch.workspace) + slot * slot_floats(),
                finish});
    });
  }

  /// `left_of(depth)` gives a `Left` for that range of the depth.
  template <class LeftOf>
  void multiply(const Task& task, std::int64_t group, const float* packed,
                const LeftOf& left_of) const {
    const Block block{task, packed, task.matrix * tasks_.row_blocks().total() + task.rows.first,
                      group * panels_.columns().total()};

    const auto prepared = [&](Range depth) {
      Left left = left_of(depth);
      panels_.prepare_left({task.rows.count, depth.count}, left.rows,
                           task.scratch + scratch_floats_);
      return left;
    };

    if (is_thin(task.rows.count)) {
      multiply_thin(block, prepared({0, panels_.depth()}).rows);
    } else {
      for (std::int64_t pass = 0; pass < passes(); ++pass) {
        multiply_pass(block, pass, prepared(depth_blocks_[pass]));
      }
    }
    finish_block(block);
  }

 private:
  struct Block {
    const Task& task;
    const float* packed;

    /// Of the output, where the task's first row meets the group's first column.
    std::int64_t row;
    std::int64_t column;
  };

  static constexpr std::int64_t most_thin_rows = 5;

  /// Rows that do not fill a tile use each weight once, so they take the weights in memory's order.
  static bool is_thin(std::int64_t rows) { return rows <= most_thin_rows; }

  std::int64_t slot_floats() const { return scratch_floats_ + left_words_; }

  std::int64_t strip_rows() const {
    return ProductTasks::strip_rows(panels_.multiplier().uses_matrix_unit);
  }

  /// A depth of zero still takes one, which writes zeros.
  std::int64_t passes() const { return std::max<std::int64_t>(depth_blocks_.count(), 1); }

  void choose_blocks(const ProductSizes& sizes, int threads);

  simd::Prefetch weights_of(const Block& block, std::int64_t panel, std::int64_t pass) const;

  void multiply_thin(const Block& block, const LeftRows& left) const;
  void multiply_pass(const Block& block, std::int64_t pass, const Left& left) const;
  void multiply_panel(const Block& block, std::int64_t panel, Range depth, const LeftRows& left,
                      simd::Prefetch next) const;
  void finish_block(const Block& block) const;

  Panels panels_;
  Epilogue epilogue_;
  std::int64_t result_stride_;

  /// Whether all weights stay in the second-level cache. Then blocks of rows are small, so that the
  /// operand and the result pass through memory in the order of their addresses.
  bool keeps_weights_ = false;

  Partition depth_blocks_;
  ProductTasks tasks_;

  /// A thread's part of the workspace: the kernel's scratch, and then the prepared rows.
  std::int64_t scratch_floats_ = 0;
  std::int64_t left_words_ = 0;
};

}  // namespace headrace::cpu
