#include "cpu/integer_matmul.h"

#include <algorithm>
#include <array>

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { left, right, left_zero_points, right_zero_points };

constexpr std::int64_t word_bytes = sizeof(std::int32_t);

/// With fewer rows than this, a block waits for its weights, and threads do better to share those.
constexpr std::int64_t least_block_rows = 24;

Partition panels_of(const Layout& matrices) {
  return {matrices.shape.back(), simd::integer_multipliers()[0].panel_columns};
}

std::int64_t panel_words(std::int64_t depth, const Partition& panels) {
  return (1 + simd::panel_word_rows(depth)) * panels.piece_size();
}

}  // namespace

Layout PackIntegersKernel::stored_layout(const Layout& dense) {
  const Partition panels = panels_of(dense);
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);
  shape.push_back(panels.count() * panel_words(dense.shape[dense.rank() - 2], panels));
  return Layout::dense(DataType::int32, shape);
}

PackIntegersKernel::PackIntegersKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : is_signed_(operands.input(0).dtype == DataType::int8), panels_(panels_of(operands.input(0))) {
  const Layout& input = operands.input(0);
  const std::array strides = {byte_strides(input, input.rank())};

  depth_ = input.shape[input.rank() - 2];
  matrices_ = LoopNest(axes_between(input.shape, 0, input.rank() - 2), strides);
  row_stride_ = strides[0][input.rank() - 2];
  column_stride_ = strides[0].back();
  work_ =
      SharedWork(matrices_.count() * panels_.count(),
                 static_cast<double>(panel_words(depth_, panels_) * word_bytes), operands.threads);
}

void PackIntegersKernel::launch(const Launch& launch) const {
  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const Range columns = panels_[item % panels_.count()];
      const ConstTile matrix{launch.input(0) + matrices_.offsets_at(item / panels_.count())[0],
                             row_stride_, column_stride_};
      pack_panel(matrix.from(0, columns.first), columns.count,
                 launch.output<std::int32_t>() + item * panel_words(depth_, panels_));
    }
  });
}

void PackIntegersKernel::pack_panel(const ConstTile& source, std::int64_t columns,
                                    std::int32_t* panel) const {
  const std::uint8_t flip = is_signed_ ? simd::sign_bit : 0;
  auto* sums = reinterpret_cast<std::uint32_t*>(panel);
  std::fill_n(sums, panel_words(depth_, panels_), 0);

  for (std::int64_t step = 0; step < depth_; ++step) {
    std::uint32_t* words = sums + (1 + step / simd::steps_per_word) * panels_.piece_size();
    const std::int64_t shift = 8 * (step % simd::steps_per_word);

    for (std::int64_t column = 0; column < columns; ++column) {
      const std::uint32_t weight = source.at<std::uint8_t>(step, column) ^ flip;
      words[column] |= weight << shift;
      sums[column] += weight;
    }
  }
}

IntegerMatMulKernel::IntegerMatMulKernel(const IntegerMatMulParameters& parameters,
                                         const Operands& operands,
                                         const simd::IntegerMultiplier& multiplier)
    : multiplier_(&multiplier),
      left_is_signed_(operands.input(left).dtype == DataType::int8),
      right_is_signed_(operands.input(right_zero_points).dtype == DataType::int8),
      gives_floats_(parameters.gives_floats),
      depth_(operands.input(left).shape.back()),
      row_words_(multiplier.row_words(depth_)),
      panels_(panels_of(operands.output())),
      epilogue_(parameters.epilogue, operands) {
  const Layout& output = operands.output();
  const std::size_t batch_rank = output.rank() - 2;

  std::array strides = {byte_strides(operands.input(left), batch_rank + 1, 1),
                        byte_strides(operands.input(right), batch_rank, 1),
                        byte_strides(operands.input(left_zero_points), output.rank()),
                        byte_strides(operands.input(right_zero_points), output.rank())};
  strides[right].push_back(0);
  zero_point_stride_ = strides[right_zero_points].back();

  matrices_ = LoopNest(axes_between(output.shape, 0, batch_rank + 1), strides);
  const LoopNest::Offsets& innermost = matrices_.innermost().strides;
  if (innermost[right] == 0 && innermost[right_zero_points] == 0) {
    rows_ = matrices_.take_innermost();
  }

  // A row takes two to four cycles for each row of a panel, and fetching that takes four times
  // more.
  const std::int64_t panel_rows = matrices_.count() * panels_.count() * row_words_;
  tasks_ = ProductTasks({.matrices = matrices_.count(),
                         .rows = rows_.size,
                         .panels = panels_.count(),
                         .cycles = 3.0 * static_cast<double>(panel_rows * (rows_.size + 4)),
                         .row_bytes = row_words_ * word_bytes,
                         .least_block_rows = least_block_rows},
                        operands.threads);
}

std::int64_t IntegerMatMulKernel::slot_bytes() const {
  return next_multiple(tasks_.most_rows() * row_words_ * word_bytes, cache_line_bytes);
}

std::size_t IntegerMatMulKernel::workspace_bytes() const {
  return tasks_.threads() * slot_bytes();
}

void IntegerMatMulKernel::launch(const Launch& launch) const {
  tasks_.run([&](const ProductTasks::Task& task, int slot) {
    multiply_block(launch, task,
                   reinterpret_cast<std::int32_t*>(launch.workspace + slot * slot_bytes()));
  });
}

void IntegerMatMulKernel::multiply_block(const Launch& launch, const ProductTasks::Task& task,
                                         std::int32_t* prepared) const {
  const LoopNest::Offsets offsets = matrices_.offsets_at(task.matrix);
  const auto tile_of = [&](Operand operand, std::int64_t column_stride) {
    return ConstTile{launch.input(operand) + offsets[operand], rows_.strides[operand],
                     column_stride}
        .from(task.rows.first, 0);
  };

  for (std::int64_t row = 0; row < task.rows.count; ++row) {
    multiplier_->prepare_row({.bytes = tile_of(left, 1).row<std::uint8_t>(row),
                              .depth = depth_,
                              .zero_point = tile_of(left_zero_points, 0).at<std::uint8_t>(row, 0),
                              .is_signed = left_is_signed_},
                             prepared + row * row_words_);
  }

  const ConstTile zero_points = tile_of(right_zero_points, zero_point_stride_);
  Epilogue::Steps storage;
  const simd::Finish finish = epilogue_.steps(launch, storage);
  const Partition strips(task.rows.count,
                         epilogue_.has_rest() ? ProductTasks::strip_rows() : task.rows.count);
  const std::int64_t panel_bytes = panel_words(depth_, panels_) * word_bytes;

  for (std::int64_t panel = task.panels.first; panel < task.panels.end(); ++panel) {
    const Range columns = panels_[panel];
    const std::byte* weights = launch.input(right) + offsets[right] + panel * panel_bytes;

    // Each strip prefetches its share of the next panel.
    const std::int64_t share = panel + 1 < task.panels.end() ? panel_bytes / strips.count() : 0;

    for (std::int64_t index = 0; index < strips.count(); ++index) {
      const Range strip = strips[index];
      const Range rows{task.matrix * rows_.size + task.rows.first + strip.first, strip.count};

      multiplier_->multiply({
          .extent = {rows.count, columns.count},
          .depth = depth_,
          .left = prepared + strip.first * row_words_,
          .left_stride = row_words_,
          .panel = reinterpret_cast<const std::int32_t*>(weights),
          .right_zero_points = zero_points.from(0, columns.first),
          .right_is_signed = right_is_signed_,
          .result = launch.output<float>() + rows.first * panels_.total() + columns.first,
          .result_stride = panels_.total(),
          .gives_floats = gives_floats_,
          .finish = finish.from(rows.first, columns.first),
          .upcoming = {weights + panel_bytes + index * share, share},
      });
      epilogue_.run_rest(launch, rows, columns);
    }
  }
}

}  // namespace headrace::cpu
