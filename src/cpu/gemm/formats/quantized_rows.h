#pragma once

#include <array>

#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/microkernels/quantize_rows.h"

namespace headrace::cpu {

/// Float32 rows, each quantized by itself, times weights that `QuantizeWeightsKernel` has
/// quantized. A row is bytes and a few outliers, whose products are added to those of the bytes.
/// The sums are exact until they are scaled.
class QuantizedRowsGemmFormat {
 public:
  /// The rows, the packed weights, their equalizers and their scales.
  static constexpr std::size_t operand_count = 4;

  struct Right {
    ByteGemmFormat::Right bytes;
    const float* equalizers;
    const float* scales;
  };

  struct Panel {
    ByteGemmFormat::Panel bytes;
    const float* scales;
  };

  /// Its terms have the rows' scales and outliers.
  using Left = ByteGemmFormat::Left;

  QuantizedRowsGemmFormat(std::int64_t depth, std::int64_t columns,
                          const simd::IntegerMicroKernel& micro_kernel)
      : micro_kernel_(&micro_kernel),
        quantizer_(&simd::row_quantizer()),
        bytes_(depth, columns, micro_kernel.takes_signed_rows ? DataType::int8 : DataType::uint8,
               DataType::int8, micro_kernel),
        row_bytes_(next_multiple(depth, simd::quantized_row_multiple)) {}

  static QuantizedRowsGemmFormat of_matmul(const MatMulParameters& /*parameters*/,
                                           const Operands& operands) {
    const std::int64_t depth = operands.input(0).shape.back();
    return {depth, operands.output().shape.back(), simd::integer_micro_kernel_for(depth)};
  }

  static Right right_of(const ConstTile* operands) {
    return {{operands[1].data, {}, {zero_points.data(), 0, 0}},
            operands[2].row<float>(0),
            operands[3].row<float>(0)};
  }

  GemmBlocking blocking() const { return bytes_.blocking(); }

  std::int64_t scratch_bytes(Extent left) const {
    return parts_for(left.rows).end + bytes_.scratch_bytes(left);
  }

  Left pack_left(Extent extent, const LeftRows& rows, const Right& right,
                 std::byte* scratch) const {
    const Parts parts = parts_for(extent.rows);
    const bool is_signed = micro_kernel_->takes_signed_rows;
    const Tile bytes{scratch + parts.bytes, row_bytes_, 1};
    auto* const scales = reinterpret_cast<float*>(scratch + parts.scales);
    auto** const starts = reinterpret_cast<const simd::Outlier**>(scratch + parts.outlier_starts);

    quantizer_->quantize_rows(
        {.extent = extent,
         .numbers = {rows.data, rows.stride, float_bytes},
         .equalizers = right.equalizers,
         .scratch = scratch,
         .bytes = bytes,
         .is_signed = is_signed,
         .scales = scales,
         .outliers = reinterpret_cast<simd::Outlier*>(scratch + parts.outliers),
         .outlier_starts = starts});

    ByteGemmFormat::Right operands = right.bytes;
    operands.left_zero_points = {&zero_points[is_signed ? 0 : 1], 0, 0};

    Left left = bytes_.pack_left(extent, {bytes.data, row_bytes_}, operands, scratch + parts.end);
    left.terms.outliers = starts;
    left.terms.row_scales = scales;
    return left;
  }

  simd::Prefetch memory_of(const Right& right, std::int64_t panel, Range depth) const {
    return bytes_.memory_of(right.bytes, panel, depth);
  }

  Panel open_panel(const Right& right, std::int64_t panel, Range depth, std::int64_t rows,
                   std::byte* scratch) const {
    return {bytes_.open_panel(right.bytes, panel, depth, rows, scratch),
            right.scales + panel * bytes_.panel_columns()};
  }

  void multiply(const Left& left, std::int64_t row, std::int64_t /*step*/, const Panel& panel,
                simd::PanelProduct& product) const {
    simd::QuantizationTerms terms = left.terms;
    terms.column_scales = panel.scales;
    bytes_.multiply(left.rows, row, panel.bytes, terms, product);
  }

 private:
  /// Of int8 and of uint8.
  static constexpr std::array zero_points = {std::byte{0}, std::byte{simd::sign_bit}};

  /// Where they begin in the scratch, after the quantizer's own.
  struct Parts {
    std::int64_t bytes;
    std::int64_t outlier_starts;
    std::int64_t scales;
    std::int64_t outliers;
    std::int64_t end;
  };

  Parts parts_for(std::int64_t rows) const {
    const std::int64_t most_outliers =
        rows * (row_bytes_ / (simd::outlier_ratio * simd::outlier_ratio) + 1);

    Parts parts{.bytes = simd::RowsToQuantize::scratch_bytes(row_bytes_)};
    parts.outlier_starts = parts.bytes + rows * row_bytes_;
    parts.scales = parts.outlier_starts + (rows + 1) * std::int64_t{sizeof(void*)};
    parts.outliers = parts.scales + rows * float_bytes;
    parts.end = next_multiple(parts.outliers + most_outliers * std::int64_t{sizeof(simd::Outlier)},
                              cache_line_bytes);
    return parts;
  }

  const simd::IntegerMicroKernel* micro_kernel_;
  const simd::RowQuantizer* quantizer_;
  ByteGemmFormat bytes_;
  std::int64_t row_bytes_;
};

class QuantizeWeightsKernel {
 public:
  QuantizeWeightsKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : extent_{operands.input(0).shape[0], operands.input(0).shape[1]} {}

  void launch(const Launch& launch) const {
    simd::row_quantizer().quantize_weights(extent_, launch.input<float>(0), launch.output<float>(1),
                                           launch.output<float>(2), launch.output<std::int8_t>(0));
  }

 private:
  Extent extent_;
};

}  // namespace headrace::cpu
