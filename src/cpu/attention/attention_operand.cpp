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
    : panels_(extent.rows, extent.columns, simd::micro_kernel_for(operands)),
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

const float* AttentionOperand::prepare(const std::byte* start, float* scratch) const {
  if (in_place_ != nullptr) {
    return reinterpret_cast<const float*>(start);
  }

  for (std::int64_t panel = 0; panel < panels_.count(); ++panel) {
    panels_.pack(panel, {start, row_stride_, column_stride_}, scratch);
  }
  return scratch;
}

void AttentionOperand::multiply(std::int64_t rows, const ConstTile& left, const float* prepared,
                                const Tile& result, float* scratch) const {
  LeftRows words{left.row<float>(0), left.row_stride / float_bytes};
  panels_.prepare_left({rows, depth()}, words, scratch);

  // A depth of zero still takes one pass, which writes zeros.
  for (std::int64_t first = 0; first == 0 || first < depth(); first += pass_depth) {
    multiply_pass(rows, {first, std::min(pass_depth, depth() - first)},
                  words.from(0, panels_.left_offset(first)), prepared, result);
  }
}

void AttentionOperand::multiply_pass(std::int64_t rows, Range steps, const LeftRows& left,
                                     const float* prepared, const Tile& result) const {
  if (in_place_ != nullptr) {
    in_place_({.extent = {rows, columns()},
               .depth = steps.count,
               .left = left.words,
               .left_stride = left.stride,
               .right = prepared + steps.first * row_stride_ / float_bytes,
               .right_stride = line_stride_,
               .result = result.row<float>(0),
               .result_stride = result.row_stride / float_bytes,
               .accumulates = steps.first > 0});
    return;
  }

  for (std::int64_t panel = 0; panel < panels_.count(); ++panel) {
    const Range columns = panels_.columns()[panel];
    const ConstTile earlier_passes = result.from(0, columns.first);

    panels_.micro_kernel().multiply({.extent = {rows, columns.count},
                                     .depth = panels_.rows_for(steps.count),
                                     .left = left,
                                     .panel = prepared + panels_.offset(panel, steps.first),
                                     .result = &result.at<float>(0, columns.first),
                                     .result_stride = result.row_stride / float_bytes,
                                     .addends = {&earlier_passes, steps.first > 0 ? 1U : 0U}});
  }
}

}  // namespace headrace::cpu
