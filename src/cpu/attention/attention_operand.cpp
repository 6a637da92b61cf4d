#include "cpu/attention/attention_operand.h"

namespace headrace::cpu {
namespace {

/// With 1,000 keys on a Zen 5 core, the two ways take equally long at about this many rows.
constexpr std::int64_t most_rows_in_place = 16;

/// A longer sum is made in passes, so that its rounding does not add up.
constexpr std::int64_t pass_depth = 2048;

}  // namespace

AttentionOperand::AttentionOperand(Extent extent, std::int64_t row_stride,
                                   std::int64_t column_stride, std::int64_t rows, DataType operands)
    : kernel_({Panels(extent.rows, extent.columns, simd::micro_kernel_for(operands)), pass_depth}),
      row_stride_(row_stride),
      column_stride_(column_stride),
      operands_(operands) {
  if (rows > most_rows_in_place || operands != DataType::float32) {
    return;
  }

  if (column_stride == float_bytes) {
    in_place_ = simd::gemv_micro_kernel().by_dense_rows;
    line_stride_ = row_stride / float_bytes;
  } else if (row_stride == float_bytes) {
    in_place_ = simd::gemv_micro_kernel().by_dense_columns;
    line_stride_ = column_stride / float_bytes;
  }
}

const std::byte* AttentionOperand::prepare(const std::byte* start, std::byte* packed) const {
  if (in_place_ != nullptr) {
    return start;
  }

  for (std::int64_t panel = 0; panel < panels().count(); ++panel) {
    panels().pack(panel, unpacked(start), packed);
  }
  return packed;
}

void AttentionOperand::multiply(const Part& part, const ConstTile& left, const std::byte* prepared,
                                const Tile& result, std::byte* scratch) const {
  const std::int64_t left_stride = left.row_stride / float_bytes;
  const std::int64_t panel_columns = panels().columns().piece_size();
  const Range some_panels = Range::between(part.columns.first / panel_columns,
                                           divide_up(part.columns.end(), panel_columns));

  // Passes keep their positions. A depth of zero still takes one, which writes zeros.
  std::int64_t first = part.depth.first;
  do {
    const Range steps =
        Range::between(first, std::min(next_multiple(first + 1, pass_depth), part.depth.end()));
    const bool accumulates = first > part.depth.first;

    if (in_place_ == nullptr) {
      kernel_.multiply_steps({.rows = part.rows,
                              .panels = some_panels,
                              .result = result,
                              .accumulates = accumulates,
                              .scratch = scratch},
                             prepared, left.row<float>(0), left_stride, steps);
    } else {
      in_place_({.extent = {part.rows, part.columns.count},
                 .depth = steps.count,
                 .left = left.row<float>(0) + first,
                 .left_stride = left_stride,
                 .right = unpacked(prepared).from(first, part.columns.first).row<float>(0),
                 .right_stride = line_stride_,
                 .result = result.row<float>(0) + part.columns.first,
                 .result_stride = result.row_stride / float_bytes,
                 .accumulates = accumulates});
    }
    first = steps.end();
  } while (first < part.depth.end());
}

}  // namespace headrace::cpu
