#pragma once

#include "cpu/conv/microkernels/pixel_window.h"
#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/gemm.h"

namespace headrace::cpu {

/// For each group, a matrix product whose rows are what the window sees from each pixel.
class IntegerConvolutionKernel {
 public:
  IntegerConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// Calls `visit` with the `ByteGemmFormat::Row` of each of the task's pixels.
  template <class Visitor>
  void for_each_patch(const GemmTask& task, std::int64_t group, const Visitor& visit) const;

  /// What one of a run's pixels sees of the group that begins at `input`. It is copied to `scratch`
  /// unless it is a single tap.
  const std::uint8_t* find_patch(const PixelWindow::Run& run, std::int64_t column,
                                 const std::uint8_t* input, std::uint8_t padding,
                                 std::uint8_t* scratch) const;

  PixelWindow window_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;

  /// From one group's zero points to the next, and from one filter's.
  std::int64_t group_stride_;
  std::int64_t filter_stride_;

  Gemm<ByteGemmFormat> gemm_;
};

}  // namespace headrace::cpu
