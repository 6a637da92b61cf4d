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

  /// Calls `task(pixels)` for ranges that cover the output.
  template <class Task>
  void share(const Task& task) const {
    work_.run([&](Range pixels, int /*slot*/) { task(pixels); });
  }

  /// Computes those pixels of the output, and calls `follow(run)` after each few.
  template <class Follow>
  void combine(const Launch& launch, Range pixels, const float* weights,
               const simd::PostOps& post_ops, const Follow& follow) const {
    window_.for_each_run(pixels, [&](const NhwcWindow::Run& whole) {
      for (std::int64_t done = 0; done < whole.columns.count; done += most_run_pixels_) {
        NhwcWindow::Run run = whole;
        run.pixel += done;
        run.columns = {whole.columns.first + done,
                       std::min(most_run_pixels_, whole.columns.count - done)};

        const auto* input = launch.input<float>(0);
        const std::byte* upcoming =
            prefetches_
                ? window_.inputs_after({run.pixel, run.columns.count}, launch.input(0)).start
                : nullptr;
        combine_run(
            {run, channels_, group_, input, launch.output<float>(), weights, post_ops, upcoming});
        follow(run);
      }
    });
  }

  /// For a caller that has other work to hide that behind.
  void leave_prefetching_to_caller() { prefetches_ = false; }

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
