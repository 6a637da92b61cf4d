#include "cpu/attention.h"

#include <algorithm>

#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { query, key, value, result };

constexpr std::int64_t floats_per_line = cache_line_bytes / float_bytes;

/// A block's scores are read and written five times, so they should stay in the first-level cache.
constexpr std::int64_t score_block_bytes = 24 << 10;
constexpr std::int64_t most_block_rows = 48;

std::int64_t whole_lines(std::int64_t floats) {
  return next_multiple(floats, floats_per_line);
}

/// The batch axes, the queries and the keys.
Shape score_shape(const Operands& operands) {
  const Layout& values = operands.input(value);
  Shape shape = operands.output().shape;
  shape.back() = values.shape[values.rank() - 2];
  return shape;
}

void multiply_all(Extent extent, const float* left, std::int64_t left_stride, const Panels& panels,
                  const float* packed, const Tile& product) {
  for (std::int64_t panel = 0; panel < panels.count(); ++panel) {
    const Range columns = panels.columns()[panel];
    panels.multiplier().multiply({.extent = {extent.rows, columns.count},
                                  .depth = extent.columns,
                                  .left = left,
                                  .left_stride = left_stride,
                                  .panel = packed + panels.offset(panel),
                                  .result = &product.at<float>(0, columns.first),
                                  .result_stride = product.row_stride / float_bytes});
  }
}

}  // namespace

/// One thread's part of the workspace.
struct AttentionKernel::Scratch {
  float* keys;
  float* values;
  float* queries;
  float* scores;
};

struct AttentionKernel::Head {
  std::int64_t index;
  ConstTile queries;
  ConstTile keys;
  ConstTile values;
  Tile results;
};

Layout AttentionKernel::stored_layout(const Layout& dense) {
  if (dense.rank() != 4) {
    return dense;
  }

  const PerAxis<std::int64_t> swap_heads_and_queries = {0, 2, 1, 3};
  const Shape stored_shape = permuted(dense, swap_heads_and_queries).shape;
  return permuted(Layout::dense(dense.dtype, stored_shape), swap_heads_and_queries);
}

AttentionKernel::AttentionKernel(const AttentionParameters& parameters, const Operands& operands)
    : scale_(parameters.scale),
      keys_(operands.input(query).shape.back(), score_shape(operands).back()),
      values_(keys_.columns().total(), operands.output().shape.back()),
      score_program_(parameters.scores, operands.inputs.subspan(3), score_shape(operands),
                     TileProgram::Parts::blocks),
      row_routines_(&simd::row_routines()),
      multiply_(function_routine(Function::multiply, DataType::float32)),
      // An odd number of cache lines, so that the rows do not compete for the same sets.
      score_stride_(whole_lines(values_.depth()) | floats_per_line) {
  const Layout& output = operands.output();
  const std::size_t rank = output.rank();

  const std::array strides = {
      byte_strides(operands.input(query), rank), byte_strides(operands.input(key), rank),
      byte_strides(operands.input(value), rank), byte_strides(output, rank)};
  heads_ = LoopNest(axes_between(output.shape, 0, rank - 2), strides);
  for (const Operand operand : {query, key, value, result}) {
    row_strides_[operand] = strides[operand][rank - 2];
    column_strides_[operand] = strides[operand][rank - 1];
  }
  if (output.element_count() == 0) {
    return;
  }

  const simd::Multiplier& multiplier = keys_.multiplier();
  const std::int64_t queries = output.shape[rank - 2];
  const std::int64_t cached_tiles =
      score_block_bytes / (score_stride_ * float_bytes * multiplier.tile_rows);
  const std::int64_t block_rows =
      std::clamp(cached_tiles * multiplier.tile_rows, 2 * multiplier.tile_rows, most_block_rows);
  query_blocks_ = Partition(queries, std::min(block_rows, queries));

  // A score costs two dot products, and its exponential about 24 more multiply-adds. A row's
  // reductions and calls take about 150 cycles, however short it is.
  const double cycles_per_score = static_cast<double>(keys_.depth() + output.shape.back() + 24) /
                                  static_cast<double>(2 * multiplier.lanes);
  const double cycles_per_block = static_cast<double>(query_blocks_.piece_size()) *
                                  (150 + static_cast<double>(values_.depth()) * cycles_per_score);

  // Threads that share a head each pack it, so they take whole heads when there are enough.
  const bool whole_heads = heads_.count() >= 4 * std::int64_t{operands.threads};
  work_ = SharedWork(heads_.count() * query_blocks_.count(), cycles_per_block, operands.threads,
                     whole_heads ? query_blocks_.count() : 1);
}

std::int64_t AttentionKernel::scratch_floats() const {
  const std::int64_t rows = query_blocks_.piece_size();
  return whole_lines(keys_.float_count()) + whole_lines(values_.float_count()) +
         whole_lines(rows * keys_.depth()) + rows * score_stride_;
}

std::size_t AttentionKernel::workspace_bytes() const {
  return work_.threads() * scratch_floats() * float_bytes;
}

AttentionKernel::Scratch AttentionKernel::scratch_of(const Launch& launch, int slot) const {
  float* keys = reinterpret_cast<float*>(launch.workspace) + slot * scratch_floats();
  float* values = keys + whole_lines(keys_.float_count());
  float* queries = values + whole_lines(values_.float_count());
  return {keys, values, queries, queries + whole_lines(query_blocks_.piece_size() * keys_.depth())};
}

AttentionKernel::Head AttentionKernel::head_at(const Launch& launch, std::int64_t index) const {
  const LoopNest::Offsets offsets = heads_.offsets_at(index);
  const auto input = [&](Operand operand) {
    return ConstTile{launch.input(operand) + offsets[operand], row_strides_[operand],
                     column_strides_[operand]};
  };
  return {index,
          input(query),
          input(key),
          input(value),
          {launch.output() + offsets[result], row_strides_[result], float_bytes}};
}

void AttentionKernel::launch(const Launch& launch) const {
  work_.run([&](Range blocks, int slot) {
    const Scratch scratch = scratch_of(launch, slot);

    for (std::int64_t block = blocks.first; block < blocks.end();) {
      const Head head = head_at(launch, block / query_blocks_.count());
      pack(head, scratch);

      const std::int64_t heads_first_block = head.index * query_blocks_.count();
      const std::int64_t end = std::min(blocks.end(), heads_first_block + query_blocks_.count());
      for (; block < end; ++block) {
        attend(launch, head, query_blocks_[block - heads_first_block], scratch);
      }
    }
  });
}

void AttentionKernel::pack(const Head& head, const Scratch& scratch) const {
  for (std::int64_t panel = 0; panel < keys_.count(); ++panel) {
    keys_.pack(panel, head.keys.transposed(), scratch.keys);
  }
  for (std::int64_t panel = 0; panel < values_.count(); ++panel) {
    values_.pack(panel, head.values, scratch.values);
  }
}

void AttentionKernel::attend(const Launch& launch, const Head& head, Range queries,
                             const Scratch& scratch) const {
  const Extent query_extent{queries.count, keys_.depth()};
  const Extent score_extent{queries.count, values_.depth()};
  const Tile scores = float_tile(scratch.scores, score_stride_);
  const Tile results = head.results.from(queries.first, 0);

  const ConstTile scale{reinterpret_cast<const std::byte*>(&scale_), 0, 0};
  multiply_(query_extent, std::array{head.queries.from(queries.first, 0), scale}.data(),
            float_tile(scratch.queries, keys_.depth()));
  multiply_all(query_extent, scratch.queries, keys_.depth(), keys_, scratch.keys, scores);

  score_program_.run_block({head.index * query_blocks_.total() + queries.first, queries.count},
                           {0, score_extent.columns}, launch.inputs.subspan(3), scores);

  std::array<float, most_block_rows> reciprocals;
  row_routines_->softmax_numerators(score_extent, scores, reciprocals.data());
  multiply_all(score_extent, scratch.scores, score_stride_, values_, scratch.values, results);

  // With no keys, the results are empty sums, and there is nothing to divide.
  if (score_extent.columns > 0) {
    const ConstTile by_row{reinterpret_cast<const std::byte*>(reciprocals.data()), float_bytes, 0};
    multiply_({queries.count, values_.columns().total()},
              std::array<ConstTile, 2>{results, by_row}.data(), results);
  }
}

}  // namespace headrace::cpu
