#pragma once

#include "cpu/plane_epilogue.h"
#include "cpu/plane_strides.h"
#include "cpu/simd/winograd.h"
#include "cpu/thread_pool.h"
#include "cpu/window_product.h"

namespace headrace::cpu {

/// Stores Winograd's transform of the filters, in the order that they are read: [block of filters]
/// [term][filter][channel]. It stores nothing for sizes that would not repay it.
class PackFiltersKernel {
 public:
  static Layout stored_layout(const Layout& dense);

  PackFiltersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  const simd::WinogradRoutines* routines_;
  std::int64_t channels_;
  Partition blocks_;
  SharedWork work_;
};

/// Winograd's F(4x4, 3x3), which needs a quarter of the products. A thread transforms a panel of
/// squares, multiplies each of the 36 terms with that of a block of filters, and transforms back.
class WinogradConvolution {
 public:
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  WinogradConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  std::int64_t plane_stride() const;
  std::int64_t slot_floats() const;

  void convolve_panel(const Launch& launch, std::int64_t sample, Range squares, Range blocks,
                      float* slot) const;
  void multiply_terms(const Launch& launch, Range filters, std::int64_t squares,
                      const simd::Terms& inputs, const simd::Terms& products) const;
  void run_rest(const Launch& launch, std::int64_t sample, Range filters, Range squares) const;

  const simd::WinogradRoutines* routines_;
  const simd::FilterMultiplier* multiplier_;
  WindowAxis height_;
  WindowAxis width_;
  std::int64_t channels_;
  PlaneStrides strides_;
  std::size_t packed_input_;

  EvenPanels panels_;
  Partition blocks_;

  /// The blocks that one task takes.
  Partition shares_;

  PlaneEpilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
