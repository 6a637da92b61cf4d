#include "cpu/matmul.h"

#include <algorithm>
#include <array>

#include "cpu/machine.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { left, right };

/// It decides the order of the sums, so it depends on nothing that a call can change.
constexpr std::int64_t most_block_depth = 512;

/// The epilogue follows after this many rows of a panel. With 6, its calls cost 5% more time.
constexpr std::int64_t strip_rows = 24;

/// With fewer rows than this, a block waits for its weights, and threads do better to share those.
constexpr std::int64_t least_block_rows = 48;

/// How far ahead a few rows prefetch their weights. Reading 400 MB on a Zen 5 core, this distance
/// gave 33 GB/s, 2 KiB gave 31, and no prefetching 29.
constexpr std::int64_t stream_distance_bytes = 8 << 10;

}  // namespace

struct MatMulKernel::Block {
  /// Counted through all matrices of the result.
  Range rows;

  /// The first of those rows in the left operand, and the matrix that they are multiplied by.
  const float* left;
  const float* packed;
};

MatMulKernel::MatMulKernel(const MatMulParameters& parameters, const Operands& operands)
    : panels_(operands.input(left).shape.back(), operands.output().shape.back()),
      split_(parameters.epilogue, operands.inputs.subspan(2), operands.output()),
      epilogue_(split_.rest, operands.inputs.subspan(2), operands.output().shape,
                TileProgram::Parts::blocks) {
  const Layout& output = operands.output();
  const std::size_t batch_rank = output.rank() - 2;

  std::array strides = {byte_strides(operands.input(left), batch_rank + 1, 1),
                        byte_strides(operands.input(right), batch_rank, 1)};
  strides[right].push_back(0);

  matrices_ = LoopNest(axes_between(output.shape, 0, batch_rank + 1), strides);
  if (matrices_.innermost().strides[right] == 0) {
    rows_ = matrices_.take_innermost();
  }
  if (output.element_count() > 0) {
    choose_blocks(operands.threads);
  }
}

void MatMulKernel::choose_blocks(int threads) {
  const simd::Multiplier& multiplier = panels_.multiplier();
  const std::int64_t matrices = matrices_.count();
  const std::int64_t depth = panels_.depth();

  depth_blocks_ = Partition::into(divide_up(depth, most_block_depth), depth);

  // Two vector multiply-adds a cycle; but fetching a weight takes as long as using it 16 times.
  const double cycles = static_cast<double>(matrices * panels_.columns().total()) *
                        static_cast<double>(depth + 1) * static_cast<double>(rows_.size + 16) /
                        static_cast<double>(2 * multiplier.lanes);
  threads_ = useful_threads(threads, cycles);

  // The left operand's block takes a third of the cache, beside two panels and the passing result.
  const std::int64_t cached_rows =
      second_level_cache_bytes() / 3 /
      (std::max(depth_blocks_.piece_size(), multiplier.panel_columns) * float_bytes);
  const std::int64_t tasks_per_matrix = divide_up(threads_, matrices);

  std::int64_t blocks = divide_up(rows_.size, std::max(cached_rows, least_block_rows));
  blocks = std::max(
      blocks, std::min(next_multiple(blocks, tasks_per_matrix), rows_.size / least_block_rows));

  row_blocks_ = Partition::into(blocks, rows_.size, 2);
  panel_groups_ =
      Partition::into(divide_up(tasks_per_matrix, row_blocks_.count()), panels_.count());
}

void MatMulKernel::launch(const Launch& launch) const {
  const std::int64_t tasks = matrices_.count() * row_blocks_.count() * panel_groups_.count();

  parallel_for(tasks, threads_, [&](std::int64_t task, int /*slot*/) {
    const std::int64_t block = task / panel_groups_.count();
    const std::int64_t matrix = block / row_blocks_.count();
    const Range rows = row_blocks_[block % row_blocks_.count()];

    LoopNest::Offsets offsets = matrices_.offsets_at(matrix);
    offsets[left] += rows.first * rows_.strides[left];

    multiply_block(launch,
                   {.rows = {matrix * rows_.size + rows.first, rows.count},
                    .left = launch.input<float>(left) + offsets[left] / float_bytes,
                    .packed = launch.input<float>(right) + offsets[right] / float_bytes},
                   panel_groups_[task % panel_groups_.count()]);
  });
}

void MatMulKernel::multiply_block(const Launch& launch, Block block, Range panels) const {
  const auto weights_of = [&](std::int64_t panel, Range depth) {
    return simd::Prefetch{
        reinterpret_cast<const std::byte*>(block.packed + panels_.offset(panel, depth.first)),
        depth.count * panels_.width(panel) * float_bytes};
  };

  // A depth of zero still takes one pass, which writes zeros.
  const std::int64_t passes = std::max<std::int64_t>(depth_blocks_.count(), 1);

  // Rows that do not fill a tile use each weight once, so they take the weights in memory's order.
  if (block.rows.count < panels_.multiplier().tile_rows) {
    for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
      for (std::int64_t pass = 0; pass < passes; ++pass) {
        simd::Prefetch ahead = weights_of(panel, depth_blocks_[pass]);
        ahead.start += stream_distance_bytes;
        multiply_panel(launch, block, panel, depth_blocks_[pass], ahead);
      }
    }
    return;
  }

  for (std::int64_t pass = 0; pass < passes; ++pass) {
    for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
      simd::Prefetch next;
      if (panel + 1 < panels.end()) {
        next = weights_of(panel + 1, depth_blocks_[pass]);
      } else if (pass + 1 < passes) {
        next = weights_of(panels.first, depth_blocks_[pass + 1]);
      }
      multiply_panel(launch, block, panel, depth_blocks_[pass], next);
    }
  }
}

void MatMulKernel::multiply_panel(const Launch& launch, const Block& block, std::int64_t panel,
                                  Range depth, simd::Prefetch next) const {
  const TileProgram::Addresses operands = launch.inputs.subspan(2);
  const Range columns = panels_.columns()[panel];
  const std::int64_t left_stride = rows_.strides[left] / float_bytes;
  const Tile whole_result = float_tile(launch.output<float>(), panels_.columns().total());

  const bool is_last_pass = depth.end() == panels_.depth();
  const Partition strips(block.rows.count,
                         is_last_pass && !epilogue_.empty() ? strip_rows : block.rows.count);
  const std::int64_t next_bytes_per_row = divide_up(next.bytes, block.rows.count);

  for (std::int64_t index = 0; index < strips.count(); ++index) {
    const Range strip = strips[index];
    const Range rows{block.rows.first + strip.first, strip.count};
    const Tile result = whole_result.from(rows.first, columns.first);

    std::array<ConstTile, 1 + SplitEpilogue::max_addends> addends;
    std::size_t addend_count = 0;
    if (depth.first > 0) {
      addends[addend_count++] = result;
    }
    for (const Addend& addend :
         std::span(split_.addends).first(is_last_pass ? split_.addend_count : 0)) {
      const ConstTile whole{operands[addend.operand], addend.row_stride * float_bytes, float_bytes};
      addends[addend_count++] = whole.from(rows.first, columns.first);
    }

    panels_.multiplier().multiply({
        .extent = {rows.count, columns.count},
        .depth = depth.count,
        .left = block.left + strip.first * left_stride + depth.first,
        .left_stride = left_stride,
        .panel = block.packed + panels_.offset(panel, depth.first),
        .result = result.row<float>(0),
        .result_stride = panels_.columns().total(),
        .addends = {addends.data(), addend_count},
        .upcoming = {next.start + strip.first * next_bytes_per_row,
                     strip.count * next_bytes_per_row},
    });

    if (is_last_pass) {
      epilogue_.run_block(rows, columns, operands, result);
    }
  }
}

}  // namespace headrace::cpu
