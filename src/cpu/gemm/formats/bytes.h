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

  struct Left {
    LeftRows rows;

    /// Those that follow from the rows.
    simd::ZeroPointTerms terms;
  };

  ByteGemmFormat(std::int64_t depth, std::int64_t columns, const Operands& operands,
                 const simd::IntegerMicroKernel& micro_kernel = simd::integer_micro_kernels()[0]);

  static ByteGemmFormat of_matmul(const MatMulParameters& /*parameters*/,
                                  const Operands& operands) {
    return {operands.input(0).shape.back(), operands.output().shape.back(), operands};
  }

  static Right right_of(const ConstTile* operands) {
    return {operands[1].data, operands[2], operands[3]};
  }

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

  void multiply(const Left& left, std::int64_t row, std::int64_t step, const Right& panel,
                const simd::PanelProduct& product) const;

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
