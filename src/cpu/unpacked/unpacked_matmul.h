#pragma once

#include <variant>

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/matmul.h"
#include "cpu/pointwise/tile_program.h"
#include "cpu/unpacked/matrix_stack.h"
#include "cpu/unpacked/microkernels/gemv.h"
#include "cpu/unpacked/microkernels/streamed.h"

namespace headrace::cpu {

/// A product with a few rows or one column, which reads its large operand once and where it lies.
/// It takes the passes of the packed product, and so has its bits.
class GemvKernel {
 public:
  static bool suits(const MatrixStack& stack);

  GemvKernel(MatrixStack stack, const PointwiseProgram& epilogue, const Operands& operands);

  static std::size_t workspace_bytes() { return 0; }

  void launch(const Launch& launch) const;

 private:
  /// For some columns, or if there is only one, for some rows.
  void multiply(const MatrixStack::Product& product, Range outputs) const;
  void stream_rows(const MatrixStack::Product& product, Range columns) const;

  MatrixStack stack_;
  const simd::GemvMicroKernel* dots_;
  simd::AddProduct streamed_;
  Partition passes_;
  Partition strips_;
  SharedWork work_;

  TileProgram epilogue_;
  SharedWork elements_;
};

/// Packs the right operand into the workspace, and multiplies by that.
class PackingMatMulKernel {
 public:
  PackingMatMulKernel(const MatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return packed_bytes_ + product_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  PackingMatMulKernel(const MatMulParameters& parameters, const Operands& operands,
                      const Layout& packed);

  std::int64_t packed_bytes_;
  PackMatrixKernel packing_;
  MatMulKernel<FloatGemmFormat> product_;
};

/// Whichever of the two is the faster for the sizes.
class UnpackedMatMulKernel {
 public:
  UnpackedMatMulKernel(const MatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  using Method = std::variant<GemvKernel, PackingMatMulKernel>;

  static Method choose(const MatMulParameters& parameters, const Operands& operands);

  Method method_;
};

}  // namespace headrace::cpu
