#include "cpu/conv/channelwise_window.h"

#include "cpu/conv/microkernels/sliding_window.h"

namespace headrace::cpu {
namespace {

/// What follows a run finds its results in the first-level cache.
constexpr std::int64_t run_floats = 4096;

/// Runs and threads' shares are cut between whole tiles.
constexpr std::int64_t pixel_multiple = 8;

/// These fill whole vectors, however many channels they have.
constexpr std::int64_t joined_pixels = line_floats;

simd::ChannelwiseRun with_columns(simd::ChannelwiseRun job, Range columns) {
  const std::int64_t skipped = columns.first - job.run.columns.first;
  job.run.pixel += skipped;
  job.output += skipped * job.channels;
  job.run.columns = columns;
  return job;
}

}  // namespace

ChannelwiseWindow::ChannelwiseWindow(simd::Combination combination, const Window& window,
                                     const Operands& operands, double extra_cycles_per_element,
                                     const simd::Group& group, NhwcWindow::IdleAxes idle_axes)
    : window_(window, operands.input(0), idle_axes),
      group_(group),
      channels_(operands.input(0).shape.back() / group.channels * group.filters),
      routines_(simd::channelwise_routines(combination, window_, group)),
      most_run_pixels_(next_multiple(run_floats / (channels_ + 1) + 1,
                                     pixel_multiple * simd::count_phases(window_.width))),
      prefetches_(operands.input(0).element_count() * float_bytes > second_level_cache_bytes()),
      joins_pixels_(combination != simd::Combination::weighted_sum && channels_ < line_floats &&
                    window_.width.stride == 1 && window_.width.step == channels_) {
  const double cycles =
      cycles_per_pixel() + static_cast<double>(channels_) * extra_cycles_per_element;

  const std::int64_t width = window_.width.output;
  const bool has_brief_rows =
      (width <= most_run_pixels_ || window_.height.output >= 4 * operands.threads) &&
      fewest_tasks(static_cast<double>(width) * cycles) == 1;
  work_ = SharedWork(channels_ == 0 ? 0 : window_.output_pixels(), cycles, operands.threads,
                     width > 0 && has_brief_rows ? width : pixel_multiple);
}

double ChannelwiseWindow::cycles_per_pixel() const {
  // About a cycle for each tap of a vector.
  const double vectors =
      static_cast<double>(joins_pixels_ ? channels_ : whole_lines(channels_)) / line_floats;
  return vectors * static_cast<double>(window_.taps() * group_.channels + 2);
}

std::int64_t ChannelwiseWindow::overhang() const {
  const WindowAxis& width = window_.width;
  return std::min(width.input, pixel_multiple * width.stride * simd::count_phases(width));
}

const std::byte* ChannelwiseWindow::inputs_after(const simd::ChannelwiseRun& job) const {
  // What follows a pair of rows is taken to be the same columns of the next pair.
  const std::int64_t count = job.run.columns.count;
  const std::int64_t skipped = job.rows == 1 ? 0 : job.rows * window_.width.output - count;
  return window_.inputs_after({job.run.pixel + skipped, count}, job.input).start;
}

void ChannelwiseWindow::combine_run(const simd::ChannelwiseRun& job) const {
  const WindowAxis& width = window_.width;
  const Range columns = job.run.columns;

  const std::int64_t first = std::max(columns.first, width.padding_before);
  const std::int64_t end =
      std::min(columns.end(), width.padding_before + width.input - width.reach());
  if (!joins_pixels_ || end - first < joined_pixels) {
    (job.rows == 1 ? routines_.one_row : routines_.two_rows)(window_, job);
    return;
  }

  const Range joined{first, (end - first) / joined_pixels * joined_pixels};
  routines_.one_row(window_, with_columns(job, Range::between(columns.first, first)));
  combine_joined(with_columns(job, joined));
  routines_.one_row(window_, with_columns(job, Range::between(joined.end(), columns.end())));
}

void ChannelwiseWindow::combine_joined(simd::ChannelwiseRun job) const {
  NhwcWindow window = window_;
  window.width.stride = joined_pixels;
  window.width.padding_before -= job.run.columns.first;

  // A tile may overhang the run, and reads any pixel that begins before this.
  window.width.input -= joined_pixels - 1;

  job.run.columns = {0, job.run.columns.count / joined_pixels};
  job.channels = joined_pixels * channels_;
  job.upcoming = nullptr;
  job.prefetches_output = false;
  routines_.one_row(window, job);
}

}  // namespace headrace::cpu
