#pragma once

#include <cstdint>

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// What a window that keeps channels apart makes of the taps that lie in the input.
enum class Combination : std::uint8_t { weighted_sum, sum, maximum };

/// Of a weighted sum: so many neighbouring channels of the input give so many of the output.
struct Group {
  std::int64_t channels = 1;
  std::int64_t filters = 1;

  /// Whether each vector of outputs is whole groups, whose inputs are one vector too.
  bool fits(std::int64_t lanes) const {
    return channels > 0 && channels <= filters && lanes % filters == 0;
  }
};

struct ChannelwiseRun {
  NhwcWindow::Run run;

  /// With 2, the same columns of the next row too, whose output lies `row_floats` further.
  std::int64_t rows = 1;
  std::int64_t row_floats = 0;

  /// Of the output.
  std::int64_t channels = 0;
  Group group;

  /// The first pixel of the batch, and of the run.
  const std::byte* input = nullptr;
  float* output = nullptr;

  /// An input of bytes is read less its zero point. Its sums take no post-ops, and are int32 if
  /// they are weighted.
  bool is_signed = false;
  int zero_point = 0;

  /// For a weighted sum: a row for each tap and each channel of a group, in whole vectors.
  const float* weights = nullptr;

  /// For the whole output.
  PostOps post_ops;

  /// Unless null, the new input of the next run. As much of it is asked for as this run reads.
  const std::byte* upcoming = nullptr;
  bool prefetches_output = false;
};

/// All outputs meet their taps in one order.
using ChannelwiseRoutine = void (*)(const NhwcWindow& window, const ChannelwiseRun& run);

struct ChannelwiseRoutines {
  ChannelwiseRoutine one_row = nullptr;

  /// It loads the lines that both see once, and so waits less for the second-level cache. Most
  /// windows have none.
  ChannelwiseRoutine two_rows = nullptr;
};

/// The best of the active instruction set for such a window. Only sums take bytes.
ChannelwiseRoutines channelwise_routines(Combination combination, const NhwcWindow& window,
                                         const Group& group);

/// Adds to each row of `sums` the product of that of `rows` with `weights`, element by element.
using WeightedRowsRoutine = void (*)(Extent extent, const ConstTile& rows, const float* weights,
                                     const Tile& sums);

WeightedRowsRoutine weighted_rows_routine();

}  // namespace headrace::cpu::simd
