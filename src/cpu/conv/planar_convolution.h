#pragma once

#include <vector>

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/conv/microkernels/planar.h"
#include "cpu/gemm/formats/panels.h"
#include "cpu/pointwise/tile_program.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For filters too few to fill vectors. A vector holds neighbouring pixels of one channel instead,
/// so each block of the input is first copied into planes, padding included. With a stride, each
/// phase of it along the width is a plane of its own.
///
/// It reads the filters as they are packed for the other methods, and sums in the direct one's
/// order.
class PlanarConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  PlanarConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const {
    return work_.threads() * (planes_floats() + result_floats()) * float_bytes;
  }

  void launch(const Launch& launch) const;

 private:
  /// The planes of a block of the output, as [row, phase, channel, position].
  struct Planes {
    /// Chooses the block.
    Planes(const WindowAxis& height, const WindowAxis& width, std::int64_t channels, int threads);

    Extent block;

    std::int64_t rows;
    std::int64_t positions;
    std::int64_t channel_stride;
    std::int64_t row_stride;
  };

  std::int64_t planes_floats() const { return planes_.rows * planes_.row_stride; }

  std::int64_t result_floats() const { return filters_ * result_stride(); }

  std::int64_t result_stride() const {
    return odd_lines(planes_.block.rows * planes_.block.columns);
  }

  double cycles_per_pixel() const;

  void copy_planes(const float* sample, Range rows, Range columns, float* planes) const;
  void multiply(const Launch& launch, Extent extent, const float* planes, float* result) const;

  /// Puts the channels last again, and runs the epilogue. Rows are counted through the batch.
  void write(const Launch& launch, Range rows, Range columns, float* result) const;

  NhwcWindow window_;
  std::int64_t groups_;

  /// Of all groups.
  std::int64_t channels_;
  std::int64_t filters_;

  /// How the filters are packed. `panels_` is those of one group.
  bool joins_groups_;
  Panels panels_;
  std::int64_t pass_depth_;

  Planes planes_;
  Partition bands_;
  Partition strips_;

  /// For each step of the depth, what it adds to an output's place in the planes.
  std::vector<std::int32_t> steps_;

  simd::PlanarRoutine multiply_;
  CopyRoutine copy_;
  std::size_t first_operand_;
  TileProgram epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
