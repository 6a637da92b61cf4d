#pragma once

#include "cpu/resize/microkernels/taps.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/resample.h"

namespace headrace::cpu {

/// Makes one row of the output at a time: it blends the input's rows into one, and then resamples
/// that. A row runs along the width, or if that passes through, along all the last axes that do.
class ResampleKernel {
 public:
  ResampleKernel(const ResampleParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  void take_columns(const Shape& input);
  std::int64_t scratch_floats() const;

  std::int64_t row_bytes() const { return output_width_ * channels_ * element_bytes_; }

  bool is_inside(const Shape& position) const;
  const std::byte* nearest_row(const std::byte* input, const Shape& position) const;

  /// Calls `add(row, weight)` for each of the input's rows that makes that of the output.
  template <class Add>
  void blend_rows(const float* input, const Shape& position, std::size_t axis, float weight,
                  const Add& add) const;

  /// Gives columns outside the input the value that is meant for them.
  void fill(const Launch& launch, Range columns, std::byte* row) const;

  /// Makes the rows inside the input from `position` on, along its last axis. Leaves it at the last
  /// of them, and returns their count.
  std::int64_t select_rows(const std::byte* input, Shape& position, std::int64_t most_rows,
                           std::byte* target) const;

  void select_row(const std::byte* source, std::int64_t copies, std::byte* target) const;
  void interpolate_row(const float* input, const Shape& position, float* scratch,
                       float* target) const;

  const simd::TapRoutines* routines_;
  std::int64_t element_bytes_;
  CopyRoutine copy_;
  bool interpolates_;

  /// The axes that number the rows, with the output's sizes and the input's strides.
  std::vector<ResampleAxis> axes_;
  Shape sizes_;
  Strides strides_;

  ResampleAxis columns_;

  /// A column is this many elements, and the input's begin this many apart.
  std::int64_t channels_ = 1;
  std::int64_t column_stride_ = 1;

  std::int64_t input_width_ = 1;
  std::int64_t output_width_ = 1;

  /// Whether columns are four bytes and no tap skips one, as in upsampling.
  bool reads_neighbours_ = false;

  SharedWork rows_;
};

}  // namespace headrace::cpu
