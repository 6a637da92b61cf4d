#pragma once

#include <array>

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

  struct Left {
    LeftRows rows;

    /// Those that follow from the rows.
    simd::QuantizationTerms terms;
  };

  ByteGemmFormat(std::int64_t depth, std::int64_t columns, const Operands& operands,
                 const simd::IntegerMicroKernel& micro_kernel = simd::integer_micro_kernels()[0])
      : ByteGemmFormat(depth, columns, operands.input(0).dtype, operands.input(3).dtype,
                       micro_kernel) {}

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

  Left pack_left(Extent extent, const LeftRows& rows, const Right& right, std::byte* scratch) const;

  simd::Prefetch memory_of(const Right& right, std::int64_t panel, Range /*depth*/) const {
    return {right.panels + panels_.byte_offset(panel),
            panels_.depth() * panels_.width(panel) * word_bytes};
  }

  Right open_panel(const Right& right, std::int64_t panel, Range /*depth*/, std::int64_t /*rows*/,
                   std::byte* /*scratch*/) const {
    return {right.panels + panels_.byte_offset(panel), right.left_zero_points,
            right.zero_points.from(0, panels_.columns()[panel].first)};
  }

  void multiply(const Left& left, std::int64_t row, std::int64_t /*step*/, const Right& panel,
                const simd::PanelProduct& product) const {
    multiply_and_amend(left, row, panel, product, [](const auto&... /*strip*/) {});
  }

  /// Calls `amend(rows, weights, sums, terms)` for each strip of the left operand's rows, with the
  /// panel's rows of words, before the sums are finished.
  template <class Amend>
  void multiply_and_amend(const Left& left, std::int64_t row, const Right& panel,
                          const simd::PanelProduct& product, const Amend& amend) const;

 private:
  /// Between rows that are copied, and between those that are prepared.
  std::int64_t copied_stride() const;
  std::int64_t prepared_stride() const;

  const simd::IntegerMicroKernel* micro_kernel_;
  simd::Finisher finish_;
  bool left_is_signed_;
  bool right_is_signed_;
  std::int64_t depth_;

  /// Of words.
  Panels panels_;
};

template <class Amend>
void ByteGemmFormat::multiply_and_amend(const Left& left, std::int64_t row, const Right& panel,
                                        const simd::PanelProduct& product,
                                        const Amend& amend) const {
  // The sums of a strip wait in the first-level cache. Its rows are a multiple of every tile's.
  alignas(cache_line_bytes) std::array<std::int32_t, 24 * simd::most_panel_columns> sums;
  const std::int64_t strip = std::ssize(sums) / panel_columns();

  const auto [rows, columns] = product.extent;
  const std::int64_t row_bytes = next_multiple(columns, panels_.micro_kernel().lanes) * word_bytes;
  const Tile stored{reinterpret_cast<std::byte*>(sums.data()), row_bytes, word_bytes};
  const std::int64_t upcoming_per_row = divide_up(product.upcoming.bytes, rows);

  simd::QuantizationTerms terms = left.terms;
  terms.column_sums = reinterpret_cast<const std::int32_t*>(panel.panels);
  terms.right_zero_points = panel.zero_points;

  for (std::int64_t first = 0; first < rows; first += strip) {
    const Extent extent{std::min(strip, rows - first), columns};
    micro_kernel_->multiply[left_is_signed_ ? 1 : 0](
        {.extent = extent,
         .depth = divide_up(depth_, simd::steps_per_word),
         .left = left.rows.from(row + first, 0),
         .panel = panel.panels + row_bytes,
         .result = stored,
         .accumulates = false,
         .post_ops = {},
         .upcoming = {product.upcoming.start + first * upcoming_per_row,
                      extent.rows * upcoming_per_row},
         .result_lead = std::nullopt});

    const auto at_strip = [&](const std::int32_t* numbers) {
      return numbers == nullptr ? nullptr : numbers + row + first;
    };
    terms.row_sums = at_strip(left.terms.row_sums);
    terms.left_zero_points = at_strip(left.terms.left_zero_points);

    amend(Range{row + first, extent.rows}, panel.panels + row_bytes, stored, terms);
    finish_(
        {extent, stored, &terms, product.post_ops.from(first, 0), product.result.from(first, 0)});
  }
}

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
