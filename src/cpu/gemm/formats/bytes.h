#pragma once

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/microkernels/integer_multiply.h"
#include "primitives/integer_products.h"

namespace headrace::cpu {

/// Bytes times bytes, less their zero points, in one pass. The sums are exact.
///
/// A panel is a row with each column's sum, and then a row of words for each four steps of the
/// depth.
class ByteGemmFormat {
 public:
  /// The left operand, the right one, and the zero points of each.
  static constexpr std::size_t operand_count = 4;

  struct Right {
    const std::byte* panels;
    ConstTile left_zero_points;
    ConstTile zero_points;
  };

  struct Panel {
    const std::int32_t* column_sums;
    const std::byte* words;
    ConstTile zero_points;
  };

  struct Left {
    LeftRows rows;

    /// Those that follow from the rows.
    simd::QuantizationTerms terms;
  };

  ByteGemmFormat(std::int64_t depth, std::int64_t columns, const Operands& operands)
      : ByteGemmFormat(depth, columns, operands.input(0).dtype, operands.input(3).dtype,
                       simd::integer_micro_kernel_for(depth)) {}

  ByteGemmFormat(std::int64_t depth, std::int64_t columns, DataType left, DataType right,
                 const simd::IntegerMicroKernel& micro_kernel);

  static ByteGemmFormat of_matmul(const MatMulParameters& /*parameters*/,
                                  const Operands& operands) {
    return {operands.input(0).shape.back(), operands.output().shape.back(), operands};
  }

  static Right right_of(const ConstTile* operands) {
    return {operands[1].data, operands[2], operands[3]};
  }

  std::int64_t panel_columns() const { return panels_.columns().piece_size(); }

  GemmBlocking blocking() const;

  std::int64_t scratch_bytes(Extent left) const;

  Left pack_left(Extent extent, const LeftRows& given, const Right& right,
                 std::byte* scratch) const;

  simd::Prefetch memory_of(const Right& right, std::int64_t panel, Range /*depth*/) const {
    return {right.panels + panels_.byte_offset(panel),
            panels_.depth() * panels_.width(panel) * word_bytes};
  }

  Panel open_panel(const Right& right, std::int64_t panel, Range /*depth*/, std::int64_t /*rows*/,
                   std::byte* /*scratch*/) const {
    const std::byte* start = right.panels + panels_.byte_offset(panel);
    return {reinterpret_cast<const std::int32_t*>(start), start + panels_.width(panel) * word_bytes,
            right.zero_points.from(0, panels_.columns()[panel].first)};
  }

  void multiply(const Left& left, std::int64_t row, std::int64_t /*step*/, const Panel& panel,
                simd::PanelProduct& product) const {
    simd::QuantizationTerms terms = left.terms;
    multiply(left.rows, row, panel, terms, product);
  }

  /// The same with more terms than the zero points give. It completes them for the panel.
  void multiply(const LeftRows& rows, std::int64_t row, const Panel& panel,
                simd::QuantizationTerms& terms, simd::PanelProduct& product) const {
    product.depth = divide_up(depth_, simd::steps_per_word);
    product.left = rows.from(row, 0);
    product.panel = panel.words;
    product.terms = &terms;

    terms.first_row = row;
    terms.column_sums = panel.column_sums;
    terms.right_zero_points = panel.zero_points;
    terms.panel = panel.words;
    micro_kernel_->multiply[left_is_signed_ ? 1 : 0](product);
  }

 private:
  /// Between rows that are copied, and between those that are prepared.
  std::int64_t copied_stride() const;
  std::int64_t prepared_stride() const;

  const simd::IntegerMicroKernel* micro_kernel_;
  bool left_is_signed_;
  bool right_is_signed_;
  std::int64_t depth_;

  /// Of words.
  Panels panels_;
};

class PackIntegersKernel {
 public:
  /// The batch axes, then one axis that holds the words of a matrix's panels.
  static Layout stored_layout(const Layout& dense);

  PackIntegersKernel(
      const NoParameters& parameters, const Operands& operands,
      const simd::IntegerMicroKernel& micro_kernel = simd::integer_micro_kernels()[0]);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(std::int64_t panel, const ConstTile& matrix, std::byte* packed) const;

  /// From the given type to uint8, and from that to the micro-kernel's.
  std::uint8_t flip_;
  std::uint8_t shift_;

  std::int64_t depth_;
  Panels panels_;
  PanelsToPack work_;
};

}  // namespace headrace::cpu
