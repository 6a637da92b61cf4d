#include "cpu/integer_matmul.h"

#include <algorithm>
#include <array>
#include <utility>

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { left, right };

/// At the depths of transformers, these stay in the second-level cache while the panels pass.
constexpr std::int64_t block_rows = 64;

Partition panels_of(const Layout& matrices) {
  return {matrices.shape.back(), simd::integer_multiplier().panel_columns};
}

std::int64_t panel_bytes(std::int64_t depth, const Partition& panels) {
  return next_multiple(depth, 2) * panels.piece_size();
}

}  // namespace

Layout PackIntegersKernel::stored_layout(const Layout& dense) {
  const Partition panels = panels_of(dense);
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);
  shape.push_back(panels.count() * panel_bytes(dense.shape[dense.rank() - 2], panels));
  return Layout::dense(DataType::int8, shape);
}

PackIntegersKernel::PackIntegersKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : panels_(panels_of(operands.input(0))) {
  const Layout& input = operands.input(0);
  const std::array strides = {byte_strides(input, input.rank())};

  depth_ = input.shape[input.rank() - 2];
  matrices_ = LoopNest(axes_between(input.shape, 0, input.rank() - 2), strides);
  row_stride_ = strides[0][input.rank() - 2];
  column_stride_ = strides[0].back();
  work_ = SharedWork(matrices_.count() * panels_.count(),
                     static_cast<double>(panel_bytes(depth_, panels_)), operands.threads);
}

void PackIntegersKernel::launch(const Launch& launch) const {
  const std::int64_t bytes = panel_bytes(depth_, panels_);

  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const Range columns = panels_[item % panels_.count()];
      const ConstTile source{launch.input(0) + matrices_.offsets_at(item / panels_.count())[0],
                             row_stride_, column_stride_};
      std::int8_t* panel = launch.output<std::int8_t>() + item * bytes;
      std::fill_n(panel, bytes, 0);

      for (std::int64_t row = 0; row < depth_; ++row) {
        std::int8_t* first = panel + row / 2 * 2 * panels_.piece_size() + row % 2;
        for (std::int64_t column = 0; column < columns.count; ++column) {
          first[2 * column] = source.at<std::int8_t>(row, columns.first + column);
        }
      }
    }
  });
}

IntegerMatMulKernel::IntegerMatMulKernel(const NoParameters& /*parameters*/,
                                         const Operands& operands)
    : multiplier_(&simd::integer_multiplier()),
      depth_(operands.input(left).shape.back()),
      panels_(panels_of(operands.output())) {
  const Layout& output = operands.output();
  const std::size_t batch_rank = output.rank() - 2;
  const std::array strides = {byte_strides(operands.input(left), batch_rank, 2),
                              byte_strides(operands.input(right), batch_rank, 1)};
  matrices_ = LoopNest(axes_between(output.shape, 0, batch_rank), strides);

  // With one matrix on the right, the dense left operand is one tall matrix.
  std::int64_t rows = output.shape[batch_rank];
  if (operands.input(right).rank() == 1) {
    rows *= std::exchange(matrices_, {}).count();
  }
  row_blocks_ = Partition(rows, block_rows);

  // A row takes about two cycles for each step of a panel.
  work_ = SharedWork(matrices_.count() * row_blocks_.count() * panels_.count(),
                     2.0 * static_cast<double>(std::min(rows, block_rows) * (depth_ + 1)),
                     operands.threads);
}

void IntegerMatMulKernel::launch(const Launch& launch) const {
  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const std::int64_t panel = item % panels_.count();
      const std::int64_t block = item / panels_.count();
      const std::int64_t matrix = block / row_blocks_.count();
      const Range rows = row_blocks_[block % row_blocks_.count()];
      const LoopNest::Offsets offsets = matrices_.offsets_at(matrix);
      const std::int64_t result_row = matrix * row_blocks_.total() + rows.first;

      multiplier_->multiply({
          .extent = {rows.count, panels_[panel].count},
          .depth = depth_,
          .left = launch.input<std::int16_t>(left) + offsets[left] / 2 + rows.first * depth_,
          .panel = launch.input<std::int8_t>(right) + offsets[right] +
                   panel * panel_bytes(depth_, panels_),
          .result =
              launch.output<std::int32_t>() + result_row * panels_.total() + panels_[panel].first,
          .result_stride = panels_.total(),
      });
    }
  });
}

}  // namespace headrace::cpu
