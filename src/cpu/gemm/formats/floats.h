#pragma once

#include <optional>

#include "cpu/gemm/formats/panels.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/matmul.h"

namespace headrace::cpu {

/// Float32 rows times `Panels` of float32, which read them in place, or of bfloat16, to which they
/// are rounded. The sums are float32.
class FloatGemmFormat {
 public:
  static constexpr std::size_t operand_count = 2;

  using Right = const std::byte*;

  /// Of a right operand that is float32 and not packed, in bytes.
  struct Unpacked {
    std::int64_t row_stride;
    std::int64_t column_stride;
  };

  /// In rows of a panel. A block's rows of that length stay in the second-level cache.
  static constexpr std::int64_t most_pass_depth = 512;

  /// With passes of so many steps.
  FloatGemmFormat(const Panels& panels, std::int64_t pass_depth)
      : panels_(panels),
        rounding_(panels.micro_kernel().rounding),
        passes_(panels.depth(), pass_depth) {}

  /// With equal passes. If the right operand is unpacked, each pass of a panel is packed just
  /// before its use.
  explicit FloatGemmFormat(const Panels& panels, std::optional<Unpacked> unpacked = std::nullopt);

  /// For a primitive whose second input is packed.
  FloatGemmFormat(std::int64_t depth, std::int64_t columns, const Operands& operands)
      : FloatGemmFormat(Panels(depth, columns, simd::micro_kernel_for(operands.input(1).dtype))) {}

  /// For one whose second input is a result of `PackMatrixKernel`.
  static FloatGemmFormat of_matmul(const MatMulParameters& parameters, const Operands& operands);

  const Panels& panels() const { return panels_; }

  static Right right_of(const ConstTile* operands) { return operands[1].data; }

  GemmBlocking blocking() const;

  std::int64_t scratch_bytes(Extent left) const;

  LeftRows pack_left(Extent extent, const LeftRows& rows, Right /*right*/,
                     std::byte* scratch) const {
    if (rounding_ == nullptr) {
      return rows;
    }

    std::byte* rounded = scratch + opened_bytes();
    const std::int64_t stride = rounded_stride(extent.columns);
    rounding_->round_rows(extent, rows, {rounded, stride, 0});
    return {rounded, stride};
  }

  simd::Prefetch memory_of(Right right, std::int64_t panel, Range depth) const {
    if (unpacked_) {
      return {right, 0};
    }
    return {right + panels_.byte_offset(panel, depth.first),
            panels_.rows_for(depth.count) * panels_.width(panel) * word_bytes};
  }

  const std::byte* open_panel(Right right, std::int64_t panel, Range depth, std::int64_t /*rows*/,
                              std::byte* scratch) const {
    if (unpacked_) {
      panels_.pack_steps(panel, depth, {right, unpacked_->row_stride, unpacked_->column_stride},
                         scratch);
      return scratch;
    }
    return right + panels_.byte_offset(panel, depth.first);
  }

  void multiply(const LeftRows& left, std::int64_t row, std::int64_t step, const std::byte* panel,
                simd::PanelProduct& product) const {
    product.depth = panels_.rows_for(product.depth);
    product.left = left.from(row, left_words(step) * word_bytes);
    product.panel = panel;
    panels_.micro_kernel().multiply(product);
  }

 private:
  /// What so many steps take of a row that the micro-kernel reads.
  std::int64_t left_words(std::int64_t steps) const {
    return rounding_ == nullptr ? steps
                                : panels_.rows_for(steps) * 2 / rounding_->steps_per_left_word;
  }

  std::int64_t rounded_stride(std::int64_t steps) const {
    return odd_lines(left_words(steps) + line_floats) * word_bytes;
  }

  /// The scratch begins with room for a pass of a panel, if that is to be packed.
  std::int64_t opened_bytes() const {
    return unpacked_
               ? whole_lines(panels_.rows_for(passes_.piece_size()) * panels_.width(0)) * word_bytes
               : 0;
  }

  Panels panels_;
  const simd::Rounding* rounding_;
  Partition passes_;
  std::optional<Unpacked> unpacked_;
};

/// Each panel of each matrix of an operand [batch..., depth, columns], shared among threads.
class PanelsToPack {
 public:
  PanelsToPack(const Layout& matrices, const Panels& panels, int threads);

  /// Calls `pack(matrix, panel, source)`, with the number of the matrix and where it lies.
  template <class Pack>
  void run(const std::byte* first, const Pack& pack) const {
    work_.run([&](Range items, int /*slot*/) {
      for (std::int64_t item = items.first; item < items.end(); ++item) {
        const std::int64_t matrix = item / panel_count_;
        pack(matrix, item % panel_count_,
             ConstTile{first + matrices_.offsets_at(matrix)[0], row_stride_, column_stride_});
      }
    });
  }

 private:
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  std::int64_t panel_count_;
  SharedWork work_;
};

/// Matrices so narrow that most of their panels would be padding are stored dense instead.
class PackMatrixKernel {
 public:
  /// The batch axes, then one axis that holds a matrix's `Panels`, or its dense float32 rows.
  static Layout stored_layout(const Layout& dense);

  PackMatrixKernel(const PackParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Panels panels_;
  PanelsToPack work_;
  bool stays_dense_;
  bool holds_weights_;
};

}  // namespace headrace::cpu
