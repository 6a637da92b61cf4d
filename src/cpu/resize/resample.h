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

  bool is_inside(const Shape& position) const;
  const std::byte* nearest_row(const std::byte* input, const Shape& position) const;

  /// Calls `add(row, weight)` for each of the input's rows that makes that of the output.
  template <class Add>
  void blend_rows(const float* input, const Shape& position, std::size_t axis, float weight,
                  const Add& add) const;

  void select_row(const std::byte* source, std::byte* target) const;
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
