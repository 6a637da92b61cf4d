#pragma once

#include <cstdint>

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/matmul.h"

namespace headrace::cpu {

class PackMatrixKernel {
 public:
  /// Whether so many matrices would waste too much memory as panels, whose rows are whole vectors.
  /// They are then stored as dense float32, and a product packs each just before its use.
  static bool leaves_dense(std::int64_t matrices, const Panels& panels);

  /// The batch axes, then one axis that holds a matrix's `Panels`, or its dense rows.
  static Layout stored_layout(const Layout& dense);

  PackMatrixKernel(const PackParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Panels panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  bool holds_weights_;
  SharedWork work_;
};

/// How a product reads the matrices that `PackMatrixKernel` stored.
class PackedMatrices {
 public:
  /// Reserves the product's scratch, if the matrices were left dense.
  PackedMatrices(const Layout& stored, Gemm<FloatGemmFormat>& gemm);

  /// The panels of the matrix that is stored there. They last until the task asks again.
  const float* panels_at(const float* stored, const Panels& panels, const GemmTask& task) const;

 private:
  bool are_dense_;
};

class MatMulKernel {
 public:
  MatMulKernel(const MatMulParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// Batch axes along which the right operand stays the same count as rows, where strides allow.
  LoopNest matrices_;
  LoopNest::Axis rows_;

  Gemm<FloatGemmFormat> gemm_;
  PackedMatrices right_;
};

}  // namespace headrace::cpu
