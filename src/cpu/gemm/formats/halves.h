#pragma once

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/microkernels/half_multiply.h"

namespace headrace::cpu {

/// Float32 rows times weights that are stored in 16 bits. It takes the passes of `FloatGemmFormat`,
/// and so gives its very bits. Many rows widen a pass of a panel into the scratch, and a few rows
/// into registers.
class HalfGemmFormat {
 public:
  static constexpr std::size_t operand_count = 2;

  using Right = const std::byte*;

  struct Panel {
    const std::byte* start;
    void (*multiply)(const simd::PanelProduct& product);
  };

  HalfGemmFormat(std::int64_t depth, std::int64_t columns, DataType stored)
      : floats_(Panels(depth, columns)), micro_kernel_(&simd::half_micro_kernel(stored)) {}

  static HalfGemmFormat of_matmul(const MatMulParameters& /*parameters*/,
                                  const Operands& operands) {
    return {operands.input(0).shape.back(), operands.output().shape.back(),
            operands.input(1).dtype};
  }

  static Right right_of(const ConstTile* operands) { return operands[1].data; }

  GemmBlocking blocking() const {
    GemmBlocking blocking = floats_.blocking();
    blocking.small_block_rows = 0;
    blocking.fetching_rows /= 2;
    return blocking;
  }

  std::int64_t scratch_bytes(Extent /*left*/) const {
    return FloatGemmFormat::most_pass_depth * panel_columns() * float_bytes;
  }

  static LeftRows pack_left(Extent /*extent*/, const LeftRows& rows, Right /*right*/,
                            std::byte* /*scratch*/) {
    return rows;
  }

  simd::Prefetch memory_of(Right right, std::int64_t panel, Range depth) const {
    const std::int64_t row_bytes = panel_columns() * half_bytes;
    return {right + (panel * floats_.panels().depth() + depth.first) * row_bytes,
            depth.count * row_bytes};
  }

  Panel open_panel(Right right, std::int64_t panel, Range depth, std::int64_t rows,
                   std::byte* scratch) const {
    const std::byte* halves = memory_of(right, panel, depth).start;
    const std::int64_t columns = floats_.panels().columns()[panel].count;
    if (rows <= micro_kernel_->most_rows && columns == panel_columns()) {
      return {halves, micro_kernel_->multiply};
    }

    micro_kernel_->widen(halves, {depth.count, columns}, reinterpret_cast<float*>(scratch));
    return {scratch, floats_.panels().micro_kernel().multiply};
  }

  static void multiply(const LeftRows& left, std::int64_t row, std::int64_t step,
                       const Panel& panel, simd::PanelProduct& product) {
    product.left = left.from(row, step * float_bytes);
    product.panel = panel.start;
    panel.multiply(product);
  }

  static constexpr std::int64_t half_bytes = 2;

 private:
  std::int64_t panel_columns() const { return floats_.panels().micro_kernel().panel_columns; }

  FloatGemmFormat floats_;
  const simd::HalfMicroKernel* micro_kernel_;
};

class PackHalvesKernel {
 public:
  /// One panel after another, the last too with all its columns.
  static Layout stored_layout(const Layout& dense);

  PackHalvesKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Panels panels_;
  PanelsToPack work_;
  TileRoutine narrow_;
};

}  // namespace headrace::cpu
