#pragma once

#include "cpu/gemm/formats/format.h"
#include "cpu/gemm/formats/panels.h"

namespace headrace::cpu {

/// Has a float micro-kernel do a strip. `depth` counts the panel's rows.
template <class Multiply>
void multiply_floats(const Multiply& multiply, const LeftRows& left, const float* panel,
                     std::int64_t depth, const GemmStrip& strip) {
  const ConstTile earlier_passes = strip.result;
  multiply(simd::PanelProduct{
      .extent = strip.extent,
      .depth = depth,
      .left = left,
      .panel = panel,
      .result = strip.result.row<float>(0),
      .result_stride = strip.result.row_stride / float_bytes,
      .addends = {&earlier_passes, strip.accumulates ? 1U : 0U},
      .post_ops = strip.post_ops,
      .upcoming = strip.upcoming,
      .result_lead = strip.result_lead,
  });
}

/// Float32 rows times `Panels` of float32, which read them in place, or of bfloat16, to which they
/// are rounded. The sums are float32.
class FloatGemmFormat {
 public:
  using Right = const float*;
  using Left = LeftRows;

  /// `operands` is the type of the packed matrices.
  FloatGemmFormat(std::int64_t depth, std::int64_t columns, DataType operands)
      : panels_(depth, columns, simd::micro_kernel_for(operands)) {}

  const Panels& panels() const { return panels_; }

  GemmBlocking blocking() const;

  std::int64_t scratch_bytes(Extent left) const { return panels_.left_words(left) * float_bytes; }

  Left pack_left(Extent extent, LeftRows rows, std::byte* scratch) const {
    panels_.prepare_left(extent, rows, reinterpret_cast<float*>(scratch));
    return rows;
  }

  simd::Prefetch memory_of(Right right, std::int64_t panel, Range depth) const {
    return {reinterpret_cast<const std::byte*>(right + panels_.offset(panel, depth.first)),
            panels_.rows_for(depth.count) * panels_.width(panel) * float_bytes};
  }

  const float* open_panel(Right right, std::int64_t panel, Range depth, std::int64_t /*rows*/,
                          std::byte* /*scratch*/) const {
    return right + panels_.offset(panel, depth.first);
  }

  void multiply(const Left& left, const float* panel, const GemmStrip& strip) const {
    multiply_floats(panels_.micro_kernel().multiply,
                    left.from(strip.left_row, panels_.left_offset(strip.left_step)), panel,
                    panels_.rows_for(strip.depth), strip);
  }

 private:
  Panels panels_;
};

inline GemmBlocking FloatGemmFormat::blocking() const {
  // In rows of a panel.
  constexpr std::int64_t most_pass_depth = 512;

  // The operand and the result of a small block together. On Zen 4, networks with few channels
  // took 2% longer with a quarter of this, and 6% with an eighth.
  constexpr std::int64_t small_block_floats = 16 << 10;

  const simd::MicroKernel& micro_kernel = panels_.micro_kernel();
  const std::int64_t depth = panels_.depth();
  const std::int64_t columns = panels_.columns().total();
  const std::int64_t row_floats = std::max<std::int64_t>(depth + columns, 1);
  const Partition passes = Partition::into(divide_up(panels_.rows_for(depth), most_pass_depth),
                                           depth, panels_.step_multiple());

  // Two vector multiply-adds a cycle, or in practice eight on the matrix unit; but fetching a
  // weight takes as long as 16 of the former.
  const double speedup = micro_kernel.uses_matrix_unit ? 4 : 1;
  const auto vectors = static_cast<double>(divide_up(columns, micro_kernel.lanes));

  return {
      .panels = panels_.columns(),
      .passes = passes,
      .most_gemv_rows = 5,
      .row_bytes =
          std::max(panels_.rows_for(passes.piece_size()), micro_kernel.panel_columns) * float_bytes,
      .least_block_rows = 48,
      .small_block_rows = std::max<std::int64_t>(small_block_floats / row_floats, 1),
      .packed_bytes = panels_.word_count() * float_bytes,
      .cycles_per_row = vectors * static_cast<double>(panels_.rows_for(depth) + 4) / 2 / speedup,
      .fetching_rows = 16 * speedup,
      .uses_matrix_unit = micro_kernel.uses_matrix_unit,
  };
}

}  // namespace headrace::cpu
