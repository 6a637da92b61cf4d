#include "cpu/gemm/blocked_product.h"

#include <algorithm>
#include <utility>

#include "platform/machine.h"

namespace headrace::cpu {
namespace {

/// In rows of a panel. It decides the order of the sums, so it depends on nothing that a call can
/// change.
constexpr std::int64_t most_block_depth = 512;

/// With fewer rows than this, a block waits for its weights, and threads do better to share those.
constexpr std::int64_t least_block_rows = 48;

/// The operand and the result of a small block together. On Zen 4, networks with few channels
/// took 2% longer with a quarter of this, and 6% with an eighth.
constexpr std::int64_t small_block_floats = 16 << 10;

/// How far ahead a few rows prefetch their weights. Reading 400 MB on a Zen 5 core, this distance
/// gave 33 GB/s, 2 KiB gave 31, and no prefetching 29.
constexpr std::int64_t stream_distance_bytes = 8 << 10;

}  // namespace

BlockedProduct::BlockedProduct(const ProductSizes& sizes, DataType operands, Epilogue epilogue,
                               int threads)
    : panels_(sizes.depth, sizes.columns, simd::multiplier_for(operands)),
      epilogue_(std::move(epilogue)),
      result_stride_(sizes.groups * sizes.columns) {
  if (sizes.matrices * sizes.rows * result_stride_ > 0) {
    choose_blocks(sizes, threads);
  }
}

void BlockedProduct::choose_blocks(const ProductSizes& sizes, int threads) {
  const simd::Multiplier& multiplier = panels_.multiplier();
  const auto [matrices, rows, depth, columns, groups] = sizes;

  depth_blocks_ = Partition::into(divide_up(panels_.rows_for(depth), most_block_depth), depth,
                                  panels_.step_multiple());
  keeps_weights_ = groups * panels_.word_count() * float_bytes <= second_level_cache_bytes() / 4;

  // Two vector multiply-adds a cycle, or in practice eight on the matrix unit; but fetching a
  // weight takes as long as 16 of those.
  const double cycles =
      static_cast<double>(matrices * groups * divide_up(columns, multiplier.lanes)) *
      static_cast<double>(panels_.rows_for(depth) + 4) *
      (static_cast<double>(rows) / (multiplier.uses_matrix_unit ? 4 : 1) + 16) / 2;
  const std::int64_t small_rows = std::max(small_block_floats / (depth + columns), strip_rows());

  tasks_ = ProductTasks({.matrices = matrices,
                         .rows = rows,
                         .panels = panels_.count(),
                         .cycles = cycles,
                         .row_bytes = std::max(panels_.rows_for(depth_blocks_.piece_size()),
                                               multiplier.panel_columns) *
                                      float_bytes,
                         .least_block_rows = least_block_rows,
                         .small_block_rows = keeps_weights_ ? small_rows : 0,
                         .uses_matrix_unit = multiplier.uses_matrix_unit},
                        threads);

  left_words_ = most_for_left([&](Extent extent) { return panels_.left_words(extent); });
}

simd::Prefetch BlockedProduct::weights_of(const Block& block, std::int64_t panel,
                                          std::int64_t pass) const {
  const Range depth = depth_blocks_[pass];
  return {reinterpret_cast<const std::byte*>(block.packed + panels_.offset(panel, depth.first)),
          panels_.rows_for(depth.count) * panels_.width(panel) * float_bytes};
}

BlockedProduct::Left BlockedProduct::left_in_place(const Task& task, const float* matrix,
                                                   std::int64_t stride, Range depth) const {
  // Asking for memory that is not mapped is slow, since each request walks the page tables.
  const std::int64_t next_rows =
      std::min(task.rows.count, tasks_.row_blocks().total() - task.rows.end());
  const bool is_worthwhile = depth.first == 0 && stride <= 2 * panels_.depth();

  return {{matrix + task.rows.first * stride + depth.first, stride},
          {reinterpret_cast<const std::byte*>(matrix + task.rows.end() * stride),
           is_worthwhile ? next_rows * stride * float_bytes : 0}};
}

void BlockedProduct::multiply_thin(const Block& block, const LeftRows& left) const {
  const Range panels = block.task.panels;

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    for (std::int64_t pass = 0; pass < passes(); ++pass) {
      const Range depth = depth_blocks_[pass];
      simd::Prefetch ahead = weights_of(block, panel, pass);
      ahead.start += stream_distance_bytes;
      multiply_panel(block, panel, depth, left.from(0, panels_.left_offset(depth.first)), ahead);
    }
  }
}

void BlockedProduct::multiply_pass(const Block& block, std::int64_t pass, const Left& left) const {
  const Range panels = block.task.panels;
  if (pass > 0) {
    checkpoint();
  }

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    simd::Prefetch next;
    if (block.task.follows_another) {
      const std::int64_t share = left.upcoming.bytes / panels.count;
      next = {left.upcoming.start + (panel - panels.first) * share, share};
    } else if (panel + 1 < panels.end()) {
      next = weights_of(block, panel + 1, pass);
    } else if (pass + 1 < passes()) {
      next = weights_of(block, panels.first, pass + 1);
    }
    multiply_panel(block, panel, depth_blocks_[pass], left.rows, next);
  }
}

void BlockedProduct::multiply_panel(const Block& block, std::int64_t panel, Range depth,
                                    const LeftRows& left, simd::Prefetch next) const {
  const Range columns = panels_.columns()[panel];
  const std::int64_t rows = block.task.rows.count;
  const Tile whole_result = float_tile(block.task.launch.output<float>(), result_stride_);

  const bool is_last_pass = depth.end() == panels_.depth();
  const bool finishes_strips = is_last_pass && epilogue_.has_rest() && !keeps_weights_;
  const std::int64_t strip = finishes_strips ? strip_rows() : rows;
  const std::int64_t strip_bytes =
      finishes_strips ? divide_up(next.bytes, rows) * strip : next.bytes;

  // The tiles of a small block are too brief for memory to answer in time.
  const bool has_next_block = block.task.rows.end() + rows <= tasks_.row_blocks().total();
  const std::int64_t lead = keeps_weights_ && has_next_block ? rows : 0;

  for (std::int64_t first = 0; first < rows; first += strip, next.start += strip_bytes) {
    const std::int64_t count = std::min(strip, rows - first);
    const simd::Finish finish =
        block.task.finish.from(block.row + first, block.column + columns.first);
    const Tile result = whole_result.from(finish.row, finish.column);
    const ConstTile earlier_passes = result;

    panels_.multiplier().multiply({
        .extent = {count, columns.count},
        .depth = panels_.rows_for(depth.count),
        .left = left.from(first, 0),
        .panel = block.packed + panels_.offset(panel, depth.first),
        .result = result.row<float>(0),
        .result_stride = result_stride_,
        .addends = {&earlier_passes, depth.first > 0 ? 1U : 0U},
        .finish = is_last_pass ? finish : simd::Finish(),
        .upcoming = {next.start, count == strip ? strip_bytes : strip_bytes / strip * count},
        .result_lead = lead,
    });

    if (finishes_strips) {
      epilogue_.run_rest(block.task.launch, {finish.row, count}, {finish.column, columns.count});
    }
  }
}

void BlockedProduct::finish_block(const Block& block) const {
  if (keeps_weights_) {
    const Range panels = block.task.panels;
    const std::int64_t first = panels_.columns()[panels.first].first;
    const std::int64_t end = panels_.columns()[panels.end() - 1].end();
    epilogue_.run_rest(block.task.launch, {block.row, block.task.rows.count},
                       {block.column + first, end - first});
  }
}

}  // namespace headrace::cpu
