#pragma once

#include "cpu/gemm/formats/format.h"
#include "cpu/gemm/microkernels/nbits_dots.h"

namespace headrace::cpu {

/// Float32 rows, quantized a block at a time, times the weights of `NBitsGemmFormat`. One pass
/// takes all of the depth, and a row has the same bits in a tile of any height.
class NBitsDotsGemmFormat {
 public:
  static constexpr std::size_t operand_count = 2;

  using Right = const std::byte*;

  NBitsDotsGemmFormat(const BlockFormat& format, std::int64_t depth, std::int64_t columns,
                      const simd::NBitsDots& micro_kernel)
      : micro_kernel_(&micro_kernel),
        format_(format),
        depth_(depth),
        panels_(columns, simd::micro_kernel().panel_columns),
        panel_bytes_(divide_up(depth, format.block_size) * format.bytes_per_block() *
                     panels_.piece_size()),
        row_bytes_(divide_up(depth, quantized_row_block) * std::int64_t{sizeof(simd::RowBlock)}) {}

  static NBitsDotsGemmFormat of_matmul(const NBitsMatMulParameters& parameters,
                                       const Operands& operands) {
    return {parameters.format, operands.input(0).shape.back(), operands.output().shape.back(),
            simd::nbits_dots().front()};
  }

  static Right right_of(const ConstTile* operands) { return operands[1].data; }

  GemmBlocking blocking() const {
    // A block takes 10 instructions for each vector of sums, two in a cycle. Memory gives a core
    // about 10 bytes in a cycle.
    const auto vectors =
        static_cast<double>(divide_up(panels_.total(), simd::micro_kernel().lanes));
    const auto blocks = static_cast<double>(divide_up(depth_, quantized_row_block) + 1);
    return {.panels = panels_,
            .passes = Partition(depth_, depth_),
            .most_gemv_rows = simd::micro_kernel().tile_rows,
            .row_bytes = row_bytes_,
            .least_block_rows = 48,
            .cycles_per_row = 5 * vectors * blocks,
            .fetching_rows = 1.5 * static_cast<double>(format_.bits)};
  }

  std::int64_t scratch_bytes(Extent left) const { return left.rows * row_bytes_; }

  LeftRows pack_left(Extent extent, const LeftRows& rows, Right /*right*/,
                     std::byte* scratch) const {
    micro_kernel_->quantize_rows(extent, {rows.data, rows.stride, float_bytes}, format_.bits,
                                 {scratch, row_bytes_, sizeof(simd::RowBlock)});
    return {scratch, row_bytes_};
  }

  simd::Prefetch memory_of(Right right, std::int64_t panel, Range /*depth*/) const {
    return {right + panel * panel_bytes_, panel_bytes_};
  }

  simd::BlockPanel open_panel(Right right, std::int64_t panel, Range /*depth*/,
                              std::int64_t /*rows*/, std::byte* /*scratch*/) const {
    return {format_, right + panel * panel_bytes_};
  }

  void multiply(const LeftRows& left, std::int64_t row, std::int64_t /*step*/,
                const simd::BlockPanel& panel, simd::PanelProduct& product) const {
    product.left = left.from(row, 0);
    micro_kernel_->multiply(panel, product);
  }

 private:
  const simd::NBitsDots* micro_kernel_;
  BlockFormat format_;
  std::int64_t depth_;
  Partition panels_;
  std::int64_t panel_bytes_;
  std::int64_t row_bytes_;
};

}  // namespace headrace::cpu
