#include "cpu/attention/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/tiles/tile_routines.h"
#include "primitives/precision.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { query, key, value, first_score_operand };

enum HeadOffset : std::uint8_t { key_offset, value_offset };

enum RowOffset : std::uint8_t { query_offset, result_offset };

/// A block's scores take this share of the second-level cache. Blocks that fit the first level made
/// MiniLM 3% slower at 512 tokens on Zen 5, since each passes over all keys and values.
constexpr std::int64_t score_blocks_in_cache = 8;
constexpr std::int64_t least_block_rows = 12;
constexpr std::int64_t most_block_rows = 48;

std::int64_t key_count(const Operands& operands) {
  const Layout& values = operands.input(value);
  return values.shape[values.rank() - 2];
}

/// The batch axes, the queries and the keys.
Shape score_shape(const Operands& operands) {
  Shape shape = operands.output().shape;
  shape.back() = key_count(operands);
  return shape;
}

ConstTile one_per_row(const float* numbers, std::int64_t stride) {
  return {reinterpret_cast<const std::byte*>(numbers), stride * float_bytes, 0};
}

}  // namespace

/// One thread's part of the workspace.
struct AttentionKernel::Scratch {
  std::byte* keys;
  std::byte* values;
  Tile queries;
  Tile scores;
  Tile sums;
  std::byte* products;
};

struct AttentionKernel::Head {
  const std::byte* keys;
  const std::byte* values;
};

Layout AttentionKernel::stored_layout(const Layout& dense) {
  return with_heads_inside(dense);
}

AttentionKernel::AttentionKernel(const AttentionParameters& parameters, const Operands& operands)
    : scale_(parameters.scale),
      zeroes_nan_weights_(parameters.zeroes_nan_weights),
      score_program_(parameters.scores, operands.inputs.subspan(first_score_operand),
                     score_shape(operands), TileProgram::Parts::blocks),
      row_routines_(&simd::row_routines()),
      multiply_(function_routine(Function::multiply, DataType::float32)) {
  const Layout& output = operands.output();
  const std::size_t rank = output.rank();
  if (output.element_count() == 0) {
    return;
  }

  const Strides query_strides = byte_strides(operands.input(query), rank);
  rows_ = LoopNest(axes_between(output.shape, 0, rank - 1),
                   std::array{query_strides, byte_strides(output, rank)});
  query_column_stride_ = query_strides.back();

  // A group of query heads with the same keys and values counts as one, so it reads them once.
  const Strides key_strides = byte_strides(operands.input(key), rank);
  const Strides value_strides = byte_strides(operands.input(value), rank);
  heads_ =
      LoopNest(axes_between(output.shape, 0, rank - 2), std::array{key_strides, value_strides});
  if (heads_.innermost().strides == LoopNest::Offsets{}) {
    heads_.take_innermost();
  }

  const std::int64_t rows_per_head = rows_.count() / heads_.count();
  const std::int64_t keys = key_count(operands);
  const std::int64_t depth = operands.input(query).shape.back();
  const DataType rounded = operand_type(parameters.precision, depth);
  keys_ = AttentionOperand({depth, keys}, key_strides.back(), key_strides[rank - 2], rows_per_head,
                           rounded);
  values_ = AttentionOperand({keys, output.shape.back()}, value_strides[rank - 2],
                             value_strides.back(), rows_per_head, rounded);

  score_stride_ = odd_lines(keys);
  choose_blocks(rows_per_head, operands.threads);
}

void AttentionKernel::choose_blocks(std::int64_t rows_per_head, int threads) {
  const simd::MicroKernel& micro_kernel = keys_.panels().micro_kernel();
  const std::int64_t cached_tiles = second_level_cache_bytes() / score_blocks_in_cache /
                                    (score_stride_ * float_bytes * micro_kernel.tile_rows);
  const std::int64_t block_rows =
      std::clamp(cached_tiles, divide_up(least_block_rows, micro_kernel.tile_rows),
                 most_block_rows / micro_kernel.tile_rows) *
      micro_kernel.tile_rows;
  row_blocks_ = Partition::into(divide_up(rows_per_head, block_rows), rows_per_head,
                                rows_per_head > block_rows ? micro_kernel.tile_rows : 1);

  // A score costs two dot products, and its exponential about 24 more multiply-adds. A row's
  // reductions and calls take about 150 cycles, however short it is. Fetching a head takes as long
  // as using it for 16 rows.
  const double cycles_per_row = static_cast<double>(keys_.columns()) *
                                static_cast<double>(keys_.depth() + values_.columns() + 24) /
                                static_cast<double>(2 * micro_kernel.lanes);
  const double cycles_per_block =
      static_cast<double>(row_blocks_.piece_size()) * (150 + cycles_per_row) +
      16 * cycles_per_row / static_cast<double>(row_blocks_.count());

  // Threads that share a head each fetch it, so they take whole heads when there are enough.
  const bool whole_heads = heads_.count() >= 4 * std::int64_t{threads};
  work_ = SharedWork(heads_.count() * row_blocks_.count(), cycles_per_block, threads,
                     whole_heads ? row_blocks_.count() : 1);
}

std::int64_t AttentionKernel::slot_bytes() const {
  const std::int64_t row_floats =
      whole_lines(keys_.depth()) + score_stride_ + whole_lines(values_.columns());
  return next_multiple(keys_.packed_bytes(), cache_line_bytes) +
         next_multiple(values_.packed_bytes(), cache_line_bytes) +
         row_blocks_.piece_size() * row_floats * float_bytes + product_scratch_bytes();
}

std::int64_t AttentionKernel::product_scratch_bytes() const {
  const std::int64_t rows = row_blocks_.piece_size();
  return std::max(keys_.scratch_bytes(rows), values_.scratch_bytes(rows));
}

std::size_t AttentionKernel::workspace_bytes() const {
  return work_.threads() * slot_bytes();
}

AttentionKernel::Scratch AttentionKernel::scratch_of(const Launch& launch, int slot) const {
  std::byte* next = launch.workspace + slot * slot_bytes();
  const auto take = [&](std::int64_t bytes) {
    return std::exchange(next, next + next_multiple(bytes, cache_line_bytes));
  };
  const auto take_block = [&](std::int64_t columns) {
    const std::int64_t stride = whole_lines(columns) * float_bytes;
    return Tile{take(row_blocks_.piece_size() * stride), stride, float_bytes};
  };

  return {.keys = take(keys_.packed_bytes()),
          .values = take(values_.packed_bytes()),
          .queries = take_block(keys_.depth()),
          .scores = take_block(score_stride_),
          .sums = take_block(values_.columns()),
          .products = next};
}

AttentionKernel::Head AttentionKernel::prepare_head(const Launch& launch, std::int64_t index,
                                                    const Scratch& scratch) const {
  const LoopNest::Offsets offsets = heads_.offsets_at(index);
  return {keys_.prepare(launch.input(key) + offsets[key_offset], scratch.keys),
          values_.prepare(launch.input(value) + offsets[value_offset], scratch.values)};
}

void AttentionKernel::launch(const Launch& launch) const {
  work_.run([&](Range blocks, int slot) {
    const Scratch scratch = scratch_of(launch, slot);
    const MatrixUnit matrix_unit(keys_.panels().micro_kernel().uses_matrix_unit);

    for (std::int64_t block = blocks.first; block < blocks.end();) {
      const std::int64_t index = block / row_blocks_.count();
      const Head head = prepare_head(launch, index, scratch);

      const std::int64_t heads_first_block = index * row_blocks_.count();
      const std::int64_t end = std::min(blocks.end(), heads_first_block + row_blocks_.count());
      for (; block < end; ++block) {
        if (block > heads_first_block) {
          checkpoint();
        }
        const Range rows = row_blocks_[block - heads_first_block];
        attend(launch, head, {index * row_blocks_.total() + rows.first, rows.count}, scratch);
      }
    }
  });
}

void AttentionKernel::attend(const Launch& launch, const Head& head, Range rows,
                             const Scratch& scratch) const {
  const LoopNest::Offsets& row_strides = rows_.innermost().strides;
  const std::int64_t keys = keys_.columns();

  rows_.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
    const ConstTile queries{launch.input(query) + offsets[query_offset], row_strides[query_offset],
                            query_column_stride_};
    multiply_({run.count, keys_.depth()}, std::array{queries, one_per_row(&scale_, 0)}.data(),
              scratch.queries.from(run.first - rows.first, 0));
  });

  keys_.multiply(rows.count, scratch.queries, head.keys, scratch.scores, scratch.products);
  score_program_.run_block(rows, {0, keys}, launch.inputs.subspan(first_score_operand),
                           scratch.scores);

  std::array<float, most_block_rows> reciprocals;
  row_routines_->softmax_numerators({rows.count, keys}, scratch.scores, reciprocals.data());

  // With no keys the results are empty sums. And one NaN in a softmax makes its whole row NaN.
  for (std::int64_t row = 0; row < rows.count; ++row) {
    if (keys == 0 || (zeroes_nan_weights_ && !std::isfinite(reciprocals[row]))) {
      std::fill_n(scratch.scores.row<float>(row), keys, 0.0F);
      reciprocals[row] = 1;
    }
  }

  values_.multiply(rows.count, scratch.scores, head.values, scratch.sums, scratch.products);

  // A sum can overflow where the mean would not. Such a row divides its weights first instead.
  if (!row_routines_->are_finite({rows.count, values_.columns()}, scratch.sums)) {
    for (std::int64_t row = 0; row < rows.count; ++row) {
      if (!row_routines_->are_finite({1, values_.columns()}, scratch.sums.from(row, 0))) {
        const Tile weights = scratch.scores.from(row, 0);
        const std::array<ConstTile, 2> factors = {weights, one_per_row(&reciprocals[row], 0)};
        multiply_({1, keys}, factors.data(), weights);
        reciprocals[row] = 1;
      }
    }
    values_.multiply(rows.count, scratch.scores, head.values, scratch.sums, scratch.products);
  }

  rows_.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
    const std::int64_t first = run.first - rows.first;
    const std::array<ConstTile, 2> factors = {scratch.sums.from(first, 0),
                                              one_per_row(&reciprocals[first], 1)};
    multiply_({run.count, values_.columns()}, factors.data(),
              {launch.output() + offsets[result_offset], row_strides[result_offset], float_bytes});
  });
}

}  // namespace headrace::cpu
