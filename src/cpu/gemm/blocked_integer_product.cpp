#include "cpu/gemm/blocked_integer_product.h"

#include <array>

#include "platform/machine.h"

namespace headrace::cpu {
namespace {

constexpr std::int64_t word_bytes = sizeof(std::int32_t);

/// With fewer rows than this, a block waits for its weights, and threads do better to share those.
constexpr std::int64_t least_integer_block_rows = 24;

/// Where the weights stay in the cache. The result and a residual then pass through it in order.
constexpr std::int64_t small_integer_block_rows = 2 * ProductTasks::strip_rows();

}  // namespace

BlockedIntegerProduct::BlockedIntegerProduct(const ProductSizes& sizes,
                                             const PointwiseProgram& epilogue,
                                             const Operands& operands,
                                             const simd::IntegerMultiplier& multiplier)
    : multiplier_(&multiplier),
      left_is_signed_(operands.input(left).dtype == DataType::int8),
      right_is_signed_(operands.input(right_zero_points).dtype == DataType::int8),
      gives_floats_(operands.output().dtype != DataType::int32 || epilogue.instruction_count > 0),
      panels_(sizes.depth, sizes.columns),
      row_words_(multiplier.row_words(sizes.depth)),
      result_stride_(sizes.groups * sizes.columns),
      epilogue_(epilogue, operands) {
  // A row takes two to four cycles for each row of a panel, and fetching that takes four times
  // more.
  const std::int64_t panels = panels_.columns.count();
  const double cycles = 3.0 * static_cast<double>(sizes.matrices * sizes.groups * panels) *
                        static_cast<double>(row_words_) * static_cast<double>(sizes.rows + 4);
  const auto results = static_cast<double>(operands.output().element_count());
  const bool keeps_weights =
      sizes.groups * panels_.word_count() * word_bytes <= second_level_cache_bytes() / 4;

  tasks_ = ProductTasks({.matrices = sizes.matrices,
                         .rows = sizes.rows,
                         .panels = panels,
                         .cycles = cycles + results * epilogue_.cycles_per_element(),
                         .row_bytes = row_words_ * word_bytes,
                         .least_block_rows = least_integer_block_rows,
                         .small_block_rows = keeps_weights ? small_integer_block_rows : 0},
                        operands.threads);
}

std::int64_t BlockedIntegerProduct::prepared_bytes() const {
  return next_multiple(tasks_.most_rows() * row_words_ * word_bytes, cache_line_bytes);
}

std::int64_t BlockedIntegerProduct::slot_bytes() const {
  return prepared_bytes() + next_multiple(panels_.depth, cache_line_bytes);
}

void BlockedIntegerProduct::multiply(const Task& task, std::int64_t group,
                                     const Weights& weights) const {
  Epilogue::Steps storage;
  const simd::Finish finish = epilogue_.steps(task.launch, storage);

  // The rest of an epilogue may change the type, so it cannot work in place in the output.
  constexpr std::int64_t strip_rows = ProductTasks::strip_rows();
  alignas(cache_line_bytes) std::array<float, strip_rows * simd::most_panel_columns> strip_sums;
  const Partition strips(task.rows.count, epilogue_.has_rest() ? strip_rows : task.rows.count);

  const std::int64_t first_row = task.matrix * tasks_.row_blocks().total() + task.rows.first;
  const std::int64_t panel_bytes = panels_.words_per_panel * word_bytes;

  for (std::int64_t panel = task.panels.first; panel < task.panels.end(); ++panel) {
    const Range own_columns = panels_.columns[panel];
    const Range columns{group * panels_.columns.total() + own_columns.first, own_columns.count};
    const std::int32_t* words = weights.packed + panel * panels_.words_per_panel;

    // Each strip prefetches its share of the next panel.
    const auto* next_panel = reinterpret_cast<const std::byte*>(words) + panel_bytes;
    const std::int64_t share = panel + 1 < task.panels.end() ? panel_bytes / strips.count() : 0;

    for (std::int64_t index = 0; index < strips.count(); ++index) {
      const Range rows{first_row + strips[index].first, strips[index].count};
      const Tile sums = epilogue_.has_rest()
                            ? float_tile(strip_sums.data(), columns.count)
                            : float_tile(task.launch.output<float>(), result_stride_)
                                  .from(rows.first, columns.first);

      multiplier_->multiply({
          .extent = {rows.count, columns.count},
          .depth = panels_.depth,
          .left = task.prepared + strips[index].first * row_words_,
          .left_stride = row_words_,
          .panel = words,
          .right_zero_points = weights.zero_points.from(0, own_columns.first),
          .right_is_signed = right_is_signed_,
          .bias = weights.bias == nullptr ? nullptr : weights.bias + own_columns.first,
          .result = sums.row<float>(0),
          .result_stride = sums.row_stride / float_bytes,
          .gives_floats = gives_floats_,
          .finish = finish.from(rows.first, columns.first),
          .upcoming = {next_panel + index * share, share},
      });
      epilogue_.run_rest(task.launch, rows, columns, sums);
    }
  }
}

}  // namespace headrace::cpu
