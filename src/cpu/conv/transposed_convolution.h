#pragma once

#include "cpu/conv/microkernels/channelwise.h"
#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// Stores `Panels` [channel][tap along the width, filter] for each group and each tap along the
/// other axes.
class PackTransposedFiltersKernel {
 public:
  static Layout stored_layout(const Layout& dense);

  PackTransposedFiltersKernel(const PackParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  bool holds_weights_;
  std::int64_t groups_;
  std::int64_t filters_;

  /// The taps along the width, and along all other axes.
  std::int64_t row_taps_;
  std::int64_t lines_;

  Panels panels_;
  std::int64_t stored_floats_;
};

/// A task is a stretch of one row of the output. It multiplies the input pixels that reach it by
/// all taps along the width at once, and then adds each product where it falls. So no product is
/// with an inserted zero, and a few filters still fill vectors.
class TransposedConvolutionKernel {
 public:
  TransposedConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const {
    return work_.threads() * (product_floats_ + sum_floats_) * float_bytes;
  }

  void launch(const Launch& launch) const;

 private:
  using Run = NhwcWindow::Run;

  Run run_at(std::int64_t task) const;

  /// The columns of the input that reach those of the output. The count may be negative.
  Range inputs_of(Range columns) const;

  /// Returns where in the slot the run's sums lie.
  float* sum(const Launch& launch, const Run& run, std::int64_t group, float* slot) const;

  /// Calls `visit(input, weights)` for each row of the input that reaches the run, with the first
  /// of `inputs` in it and the taps along the width that take it there.
  template <class Visitor>
  void for_each_line(const Launch& launch, const Run& run, Range inputs, std::int64_t group,
                     const Visitor& visit) const;

  /// Leaves a row of [tap, filter] for each input. Returns false if no row of the input reaches the
  /// run.
  bool multiply(const Launch& launch, const Run& run, Range inputs, std::int64_t group,
                float* products) const;

  /// `sums` begins with the pixel under the first input's first tap.
  void add_products(float* products, std::int64_t inputs, float* sums) const;

  /// Does the work of those two where each channel has one filter to itself.
  void add_depthwise(const Launch& launch, const Run& run, Range inputs, float* sums) const;

  NhwcWindow window_;

  /// All filters then count as one group.
  bool is_depthwise_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t filters_;
  Panels panels_;
  MacroKernel<FloatGemmFormat> macro_kernel_;

  /// Of a row of the output, as if it began where the taps of an input do.
  Partition stretches_;
  std::int64_t stretch_shift_ = 0;

  std::int64_t product_floats_ = 0;
  std::int64_t sum_floats_ = 0;

  TileRoutine add_;
  simd::WeightedRowsRoutine add_weighted_;
  simd::FinishRoutine finish_;
  Epilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
