#include "cpu/gemm/nbits_matmul.h"

#include <algorithm>
#include <array>

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

enum PackOperand : std::uint8_t { numbers, scales, zero_points };

enum Operand : std::uint8_t { left, right };

/// It decides the order of the sums, so it depends on nothing that a call can change.
constexpr std::int64_t most_pass_depth = 512;

/// Each block of rows dequantizes the weights anew, which costs as much as this many more rows.
constexpr std::int64_t dequantizing_rows = 5;
constexpr std::int64_t least_block_rows = 32 * dequantizing_rows;

Partition panels_of(std::int64_t columns) {
  return {columns, simd::multiplier().panel_columns};
}

}  // namespace

Layout PackBlocksKernel::stored_layout(const Layout& dense) {
  const Partition panels = panels_of(dense.shape[0]);
  return Layout::dense(DataType::uint8, {panels.count(), panels.piece_size() * dense.shape[1]});
}

PackBlocksKernel::PackBlocksKernel(const BlockFormat& format, const Operands& operands)
    : format_(format),
      blocks_(operands.input(scales).shape[1]),
      panels_(panels_of(operands.input(scales).shape[0])),
      scale_strides_(byte_strides(operands.input(scales), 2)),
      zero_point_strides_(byte_strides(operands.input(zero_points), 2)),
      work_(panels_.count(), static_cast<double>(operands.output().shape[1]), operands.threads) {}

void PackBlocksKernel::launch(const Launch& launch) const {
  const std::int64_t width = panels_.piece_size();
  const std::int64_t block_bytes = width * format_.bytes_per_block();
  const std::int64_t words = format_.words_per_block();
  const CopyRoutine copy_words = copy_routine(float_bytes);
  const CopyRoutine copy_bytes = copy_routine(1);

  // These have a column for each of the matrix's, as the panels do.
  const ConstTile all_words{launch.input(numbers), float_bytes, blocks_ * words * float_bytes};
  const ConstTile all_scales{launch.input(scales), scale_strides_[1], scale_strides_[0]};
  const ConstTile all_zero_points{launch.input(zero_points), zero_point_strides_[1],
                                  zero_point_strides_[0]};

  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t panel = range.first; panel < range.end(); ++panel) {
      const Range columns = panels_[panel];
      std::byte* scale_row = launch.output() + panel * blocks_ * block_bytes;
      std::byte* zero_point_row = scale_row + width * float_bytes;
      std::byte* word_rows = zero_point_row + width;

      if (columns.count < width) {
        std::fill_n(scale_row, blocks_ * block_bytes, std::byte{0});
      }
      copy_words({blocks_, columns.count}, all_scales.from(0, columns.first),
                 {scale_row, block_bytes, float_bytes});
      copy_bytes({blocks_, columns.count}, all_zero_points.from(0, columns.first),
                 {zero_point_row, block_bytes, 1});

      for (std::int64_t block = 0; block < blocks_; ++block) {
        copy_words({words, columns.count}, all_words.from(block * words, columns.first),
                   {word_rows + block * block_bytes, width * float_bytes, float_bytes});
      }
    }
  });
}

struct NBitsMatMulKernel::Block {
  const Launch& launch;
  Range rows;

  /// For the whole result.
  simd::Finish finish;
  float* dequantized;
};

NBitsMatMulKernel::NBitsMatMulKernel(const NBitsMatMulParameters& parameters,
                                     const Operands& operands)
    : multiplier_(&simd::multiplier()),
      nbits_multiplier_(&simd::nbits_multiplier()),
      format_(parameters.format),
      panels_(panels_of(operands.output().shape.back())),
      panel_bytes_(operands.input(right).shape[1]),
      epilogue_(parameters.epilogue, operands) {
  const Shape& shape = operands.input(left).shape;
  const std::int64_t depth = shape.back();
  const std::int64_t rows = element_count(axes_between(shape, 0, shape.size() - 1));
  passes_ = Partition::into(divide_up(depth, most_pass_depth), depth, format_.block_size);

  // Two vector operations a cycle.
  const double cycles = static_cast<double>(panels_.total() * (depth + 1)) *
                        static_cast<double>(rows + dequantizing_rows) /
                        static_cast<double>(2 * multiplier_->lanes);
  tasks_ = ProductTasks({.rows = rows,
                         .panels = panels_.count(),
                         .cycles = cycles,
                         .row_bytes = passes_.piece_size() * float_bytes,
                         .least_block_rows = least_block_rows},
                        operands.threads);
}

std::size_t NBitsMatMulKernel::workspace_bytes() const {
  return tasks_.threads() * slot_floats() * float_bytes;
}

void NBitsMatMulKernel::launch(const Launch& launch) const {
  // A depth of zero still takes one pass, which writes zeros.
  const std::int64_t passes = std::max<std::int64_t>(passes_.count(), 1);

  tasks_.run([&](const ProductTasks::Task& task, int slot) {
    Epilogue::Steps storage;
    const Block block{launch, task.rows, epilogue_.steps(launch, storage),
                      reinterpret_cast<float*>(launch.workspace) + slot * slot_floats()};

    // A few rows take the weights in memory's order. Many keep their part of a pass in the cache.
    const Partition sweeps(passes, is_few(task.rows.count) ? passes : 1);

    for (std::int64_t sweep = 0; sweep < sweeps.count(); ++sweep) {
      checkpoint();
      for (std::int64_t panel = task.panels.first; panel < task.panels.end(); ++panel) {
        for (std::int64_t pass = sweeps[sweep].first; pass < sweeps[sweep].end(); ++pass) {
          multiply_panel(block, panel, passes_[pass]);
        }
      }
    }
  });
}

void NBitsMatMulKernel::multiply_panel(const Block& block, std::int64_t panel, Range depth) const {
  const Launch& launch = block.launch;
  const Range columns = panels_[panel];
  const Tile whole_result = float_tile(launch.output<float>(), panels_.total());

  const std::int64_t block_bytes = panels_.piece_size() * format_.bytes_per_block();
  const simd::BlockPanel weights{format_, launch.input(right) + panel * panel_bytes_ +
                                              depth.first / format_.block_size * block_bytes};

  const bool uses_registers = is_few(block.rows.count) && columns.count == panels_.piece_size();
  if (!uses_registers) {
    nbits_multiplier_->dequantize(weights, {depth.count, columns.count}, block.dequantized);
  }

  const bool is_last_pass = depth.end() == passes_.total();
  const Partition strips(block.rows.count, is_last_pass && epilogue_.has_rest()
                                               ? ProductTasks::strip_rows()
                                               : block.rows.count);

  // Each strip prefetches its share of the next panel's blocks.
  const std::int64_t share =
      divide_up(depth.count, format_.block_size) * block_bytes / strips.count();

  for (std::int64_t index = 0; index < strips.count(); ++index) {
    const Range rows{block.rows.first + strips[index].first, strips[index].count};
    const Tile result = whole_result.from(rows.first, columns.first);
    const ConstTile earlier_passes = result;

    const simd::PanelProduct product{
        .extent = {rows.count, columns.count},
        .depth = depth.count,
        .left = {launch.input<float>(left) + rows.first * passes_.total() + depth.first,
                 passes_.total()},
        .panel = block.dequantized,
        .result = result.row<float>(0),
        .result_stride = panels_.total(),
        .addends = {&earlier_passes, depth.first > 0 ? 1U : 0U},
        .finish = is_last_pass ? block.finish.from(rows.first, columns.first) : simd::Finish(),
        .upcoming = {weights.blocks + panel_bytes_ + index * share, share},
        .result_lead = 0,
    };
    if (uses_registers) {
      nbits_multiplier_->multiply(weights, product);
    } else {
      multiplier_->multiply(product);
    }

    if (is_last_pass) {
      epilogue_.run_rest(launch, rows, columns);
    }
  }
}

}  // namespace headrace::cpu
