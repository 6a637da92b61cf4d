#pragma once

#include "cpu/conv/microkernels/channelwise.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/primitive.h"

namespace headrace::cpu {

/// What depthwise convolutions and pools share: a window that keeps channels or small groups of
/// them apart, and has a vector lane for each channel of the output.
class ChannelwiseWindow {
 public:
  ChannelwiseWindow(simd::Combination combination, const Window& window, const Operands& operands,
                    double extra_cycles_per_element = 0, const simd::Group& group = {},
                    NhwcWindow::IdleAxes idle_axes = NhwcWindow::IdleAxes::dropped);

  const NhwcWindow& window() const { return window_; }

  /// Of the output.
  std::int64_t channels() const { return channels_; }

  double cycles_per_pixel() const;

  int threads() const { return work_.threads(); }

  /// Calls `task(pixels, slot)` for ranges that cover the output.
  template <class Task>
  void share(const Task& task) const {
    work_.run(task);
  }

  /// How many rows of the output it takes at once, if it is given them together.
  std::int64_t tile_rows() const { return routines_.two_rows != nullptr ? 2 : 1; }

  /// Computes those pixels of the output, and calls `follow(run)` after each few. `job` has the
  /// operands, with an output that begins at the first of the pixels.
  template <class Follow>
  void combine(simd::ChannelwiseRun job, Range pixels, const Follow& follow) const {
    const std::int64_t width = window_.width.output;
    job.row_floats = width * channels_;

    for_each_block(pixels, width, [&](Range rows, Range columns) {
      combine(job, rows, columns, follow);
      job.output += rows.count * columns.count * channels_;
    });
  }

  /// The same for a block, whose rows are numbered through the batch, and lie `job.row_floats`
  /// apart in the output.
  template <class Follow>
  void combine(simd::ChannelwiseRun job, Range rows, Range columns, const Follow& follow) const {
    const std::int64_t width = window_.width.output;
    float* const output = job.output;
    job.channels = channels_;
    job.group = group_;
    job.prefetches_output = job.prefetches_output || prefetches_;

    NhwcWindow::Run start = window_.run_at(rows.first * width);
    for (std::int64_t row = 0; row < rows.count; row += job.rows) {
      job.rows = std::min({tile_rows(), rows.count - row, window_.height.output - start.row});

      for (std::int64_t done = 0; done < columns.count; done += most_run_pixels_) {
        job.run = start;
        job.run.columns = {columns.first + done, std::min(most_run_pixels_, columns.count - done)};
        job.run.pixel += job.run.columns.first;
        job.output = output + row * job.row_floats + done * channels_;
        job.upcoming = prefetches_ ? inputs_after(job) : nullptr;
        combine_run(job);

        for (std::int64_t index = 0; index < job.rows; ++index) {
          follow(job.run);
          job.run.pixel += width;
          ++job.run.row;
        }
      }

      for (std::int64_t index = 0; index < job.rows; ++index) {
        window_.advance(start);
      }
    }
  }

  /// For a caller that has other work to hide that behind.
  void leave_prefetching_to_caller() { prefetches_ = false; }

  /// From now on the input is a ring of so many rows of dense pixels.
  void read_from_ring(std::int64_t rows, std::int64_t row_floats) {
    window_.ring_rows = rows;
    window_.height.step = row_floats;
    window_.width.step = channels_;
  }

  /// How many pixels of a row of the input may be read past those that the outputs see.
  std::int64_t overhang() const;

 private:
  const std::byte* inputs_after(const simd::ChannelwiseRun& job) const;
  void combine_run(const simd::ChannelwiseRun& job) const;

  /// Takes each `joined_pixels` neighbours for one pixel. All their taps must lie in the input's
  /// rows.
  void combine_joined(simd::ChannelwiseRun job) const;

  NhwcWindow window_;
  simd::Group group_;
  std::int64_t channels_;
  simd::ChannelwiseRoutines routines_;
  std::int64_t most_run_pixels_;
  bool prefetches_;

  /// Whether neighbouring pixels of a pool fill the lanes that its few channels leave.
  bool joins_pixels_;
  SharedWork work_;
};

}  // namespace headrace::cpu
