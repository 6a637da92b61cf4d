#pragma once

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu {

/// How a separable convolution cuts its depthwise layer's output, whose rows are numbered through
/// the batch. A task is a *band* of rows in a *strip* of columns, and goes down it a *step* of rows
/// at a time. All three are whole windows of the pool.
class SeparableBlocking {
 public:
  struct Layers {
    bool expands;
    Extent pool;

    /// What the depthwise layer likes to take at once.
    std::int64_t tile_rows;

    /// Of the depthwise layer, and of the result.
    std::int64_t channels;
    std::int64_t filters;

    /// For each pixel of the depthwise layer's output.
    double cycles;
  };

  SeparableBlocking(const NhwcWindow& window, const Layers& layers, int threads);

  int threads() const { return threads_; }

  std::int64_t step_rows() const { return step_rows_; }

  std::int64_t strip_columns() const { return strips_.piece_size(); }

  /// The most rows and columns of the input that a step reads.
  Extent step_input() const { return step_input_; }

  /// Calls `task(rows, columns, slot)` for each.
  template <class Task>
  void run(const Task& task) const {
    parallel_for(
        strips_.count() * bands_.count(), threads_,
        [&](std::int64_t index, int slot) {
          task(bands_[index / strips_.count()], strips_[index % strips_.count()], slot);
        },
        cycles_);
  }

 private:
  Partition strips_;
  Partition bands_;
  std::int64_t step_rows_ = 1;
  Extent step_input_;

  double cycles_ = 0;
  int threads_ = 1;
};

}  // namespace headrace::cpu
