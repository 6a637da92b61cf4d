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
                    double extra_cycles_per_element = 0, const simd::Group& group = {});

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

  /// Computes those pixels of the output, and calls `follow(run)` after each few. `job` has the
  /// operands, with an output that begins at the first of the pixels.
  template <class Follow>
  void combine(simd::ChannelwiseRun job, Range pixels, const Follow& follow) const {
    job.channels = channels_;
    job.group = group_;
    job.prefetches_output = job.prefetches_output || prefetches_;

    window_.for_each_run(pixels, [&](const NhwcWindow::Run& whole) {
      for (std::int64_t done = 0; done < whole.columns.count; done += most_run_pixels_) {
        const std::int64_t count = std::min(most_run_pixels_, whole.columns.count - done);
        job.run = whole;
        job.run.pixel += done;
        job.run.columns = {whole.columns.first + done, count};
        job.upcoming =
            prefetches_ ? window_.inputs_after({job.run.pixel, count}, job.input).start : nullptr;

        combine_run(job);
        follow(job.run);
        job.output += count * channels_;
      }
    });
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
  void combine_run(const simd::ChannelwiseRun& job) const;

  /// Takes each `joined_pixels` neighbours for one pixel. All their taps must lie in the input's
  /// rows.
  void combine_joined(simd::ChannelwiseRun job) const;

  NhwcWindow window_;
  simd::Group group_;
  std::int64_t channels_;
  std::int64_t most_run_pixels_;
  simd::ChannelwiseRoutine routine_;
  bool prefetches_;

  /// Whether neighbouring pixels of a pool fill the lanes that its few channels leave.
  bool joins_pixels_;
  SharedWork work_;
};

}  // namespace headrace::cpu
