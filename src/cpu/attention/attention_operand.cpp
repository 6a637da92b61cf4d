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
      column_stride_(column_stride) {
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
    panels().pack(panel, {start, row_stride_, column_stride_}, packed);
  }
  return packed;
}

void AttentionOperand::multiply(std::int64_t rows, const ConstTile& left, const std::byte* prepared,
                                const Tile& result, std::byte* scratch) const {
  if (in_place_ == nullptr) {
    kernel_.multiply(
        {.rows = rows, .panels = kernel_.all_panels(), .result = result, .scratch = scratch},
        prepared, left.row<float>(0), left.row_stride / float_bytes);
    return;
  }

  // A depth of zero still takes one pass, which writes zeros.
  for (std::int64_t first = 0; first == 0 || first < depth(); first += pass_depth) {
    in_place_({.extent = {rows, columns()},
               .depth = std::min(pass_depth, depth() - first),
               .left = left.row<float>(0) + first,
               .left_stride = left.row_stride / float_bytes,
               .right = reinterpret_cast<const float*>(prepared + first * row_stride_),
               .right_stride = line_stride_,
               .result = result.row<float>(0),
               .result_stride = result.row_stride / float_bytes,
               .accumulates = first > 0});
  }
}

}  // namespace headrace::cpu
