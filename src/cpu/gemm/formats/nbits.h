#pragma once

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/microkernels/nbits_multiply.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/nbits_matmul.h"

namespace headrace::cpu {

/// Float32 rows times weights of a few bits, which have a scale for each block. Many rows
/// dequantize a pass of a panel into the scratch, and a few rows into registers, with the same
/// bits.
class NBitsGemmFormat {
 public:
  static constexpr std::size_t operand_count = 2;

  using Right = const std::byte*;

  struct Panel {
    simd::BlockPanel blocks;

    /// Null if they are dequantized in registers.
    const std::byte* floats;
  };

  NBitsGemmFormat(const BlockFormat& format, std::int64_t depth, std::int64_t columns);

  static NBitsGemmFormat of_matmul(const NBitsMatMulParameters& parameters,
                                   const Operands& operands) {
    return {parameters.format, operands.input(0).shape.back(), operands.output().shape.back()};
  }

  static Right right_of(const ConstTile* operands) { return operands[1].data; }

  GemmBlocking blocking() const;

  std::int64_t scratch_bytes(Extent /*left*/) const {
    return passes_.piece_size() * panels_.piece_size() * float_bytes;
  }

  static LeftRows pack_left(Extent /*extent*/, const LeftRows& rows, Right /*right*/,
                            std::byte* /*scratch*/) {
    return rows;
  }

  simd::Prefetch memory_of(Right right, std::int64_t panel, Range depth) const;

  Panel open_panel(Right right, std::int64_t panel, Range depth, std::int64_t rows,
                   std::byte* scratch) const;

  void multiply(const LeftRows& left, std::int64_t row, std::int64_t step, const Panel& panel,
                simd::PanelProduct& product) const;

 private:
  const simd::MicroKernel* micro_kernel_;
  const simd::NBitsMicroKernel* nbits_micro_kernel_;
  BlockFormat format_;
  Partition panels_;
  Partition passes_;
  std::int64_t panel_bytes_;
};

class PackBlocksKernel {
 public:
  /// One `BlockPanel` after another.
  static Layout stored_layout(const Layout& dense);

  PackBlocksKernel(const BlockFormat& format, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(const Launch& launch, std::int64_t matrix, std::int64_t panel) const;

  BlockFormat format_;
  std::int64_t blocks_;
  Partition panels_;
  Strides scale_strides_;
  Strides zero_point_strides_;
  SharedWork work_;
};

}  // namespace headrace::cpu
