#pragma once

#include "cpu/conv/microkernels/patches.h"
#include "cpu/conv/winograd_filters.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// Winograd's F(4x4, 3x3), which needs a quarter of the products. A thread transforms a block of
/// squares, multiplies each of the 36 terms with that of a panel of filters, and transforms back.
///
/// Where that would be inexact, for a panel's filters or for one square's inputs, the outputs are
/// direct sums instead. Nothing else has a say, so they have the same bits in any company.
class WinogradConvolution {
 public:
  static bool suits_window(const ConvolutionParameters& parameters);
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  WinogradConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  /// From one term of a block to the next, where each square has that many floats.
  std::int64_t term_stride(std::int64_t floats) const;

  /// A thread's workspace has the terms of the inputs and of the products, and then room that a
  /// panel's transform and direct sums take in turns.
  std::int64_t slot_floats() const;

  /// The float32 copy of a bfloat16 panel, for direct sums.
  std::int64_t unpacked_floats() const;

  /// Calls `visit(square, index)`, where the index counts from the first of `squares`.
  template <class Visitor>
  void for_each_square(Range squares, const Visitor& visit) const;

  /// Calls `visit(pixels)` for each run of output pixels that the squares have in one row.
  template <class Visitor>
  void for_each_line(Range squares, const Visitor& visit) const;

  void convolve_block(const Launch& launch, Range squares, Range panels, float* slot) const;
  void sum_directly(const Launch& launch, Range squares, std::int64_t panel,
                    const simd::PostOps& post_ops, float* scratch) const;
  void multiply_terms(std::int64_t squares, const float* weights, std::int64_t panel,
                      const simd::Terms& inputs, const simd::Terms& products) const;

  const simd::WinogradRoutines* routines_;
  NhwcWindow window_;
  simd::PatchRoutine find_patches_;
  std::int64_t channels_;

  /// The same in whole vectors.
  std::int64_t padded_channels_;

  WinogradFilters filters_;

  /// For direct sums, and for one term, whose products are stored in whole vectors.
  MacroKernel<FloatGemmFormat> direct_kernel_;
  MacroKernel<FloatGemmFormat> term_kernel_;

  /// Of the squares, which are numbered in row-major order through the batch.
  Partition blocks_;
  Partition panel_groups_;

  Epilogue epilogue_;
  SharedWork work_;
};

}  // namespace headrace::cpu
