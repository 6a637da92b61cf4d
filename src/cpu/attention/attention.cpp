#include "cpu/attention/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/tiles/tile_routines.h"
#include "primitives/precision.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { query, key, value, row_table };

enum HeadOffset : std::uint8_t { key_offset, value_offset };

enum RowOffset : std::uint8_t { query_offset, result_offset };

/// A block's scores take this share of the second-level cache. Blocks that fit the first level made
/// MiniLM 3% slower at 512 tokens on Zen 5, since each passes over all keys and values.
constexpr std::int64_t score_blocks_in_cache = 8;
constexpr std::int64_t least_block_rows = 12;
constexpr std::int64_t most_block_rows = 48;

/// Skipping takes a pass over a head's keys and values, which fewer rows would not make up for.
constexpr std::int64_t least_rows_to_skip = 16;

/// The batch axes, the queries and the keys.
Shape score_shape(const Operands& operands) {
  const Layout& values = operands.input(value);
  Shape shape = operands.output().shape;
  shape.back() = values.shape[values.rank() - 2];
  return shape;
}

ConstTile one_per_row(const float* numbers, std::int64_t stride) {
  return {reinterpret_cast<const std::byte*>(numbers), stride * float_bytes, 0};
}

}  // namespace

/// Which mask a thread has last found visible keys for. Most heads share theirs with the next.
struct AttentionKernel::Mask {
  const std::int64_t* positions = nullptr;
  std::optional<LoopNest::Offsets> operand_offsets{};

  bool operator==(const Mask&) const = default;
};

/// One thread's part of the workspace.
struct AttentionKernel::Scratch {
  /// For each row block of that mask, once it is known.
  std::optional<Range>* visible_keys;
  Mask* mask;

  std::byte* keys;
  std::byte* values;
  Tile queries;
  Tile scores;
  Tile sums;
  std::byte* products;
};

struct AttentionKernel::Head {
  const HeadPlan& plan;

  /// With no rows chosen yet.
  QueryBlock queries;

  /// The bytes from where its rows are in the capacity to where they are packed.
  std::int64_t query_shift;
  std::int64_t result_shift;

  /// Where they lie in the inputs, and as they are prepared.
  const std::byte* given_keys;
  const std::byte* given_values;
  const std::byte* keys;
  const std::byte* values;

  bool may_skip;

  /// Once it is needed. It is not finite if a key or a value is not.
  std::optional<float> longest_key{};
};

Layout AttentionKernel::stored_layout(const Layout& dense) {
  return with_heads_inside(dense);
}

AttentionKernel::AttentionKernel(const AttentionParameters& parameters, const Operands& operands)
    : scale_(parameters.scale),
      zeroes_nan_weights_(parameters.zeroes_nan_weights),
      score_operand_count_(parameters.scores.operands_in(operands.inputs).size()),
      score_program_(parameters.scores, operands.inputs.last(score_operand_count_),
                     score_shape(operands)),
      row_routines_(&simd::row_routines()),
      multiply_(function_routine(Function::multiply, DataType::float32)) {
  const Layout& output = operands.output();
  const std::size_t rank = output.rank();
  if (output.element_count() == 0) {
    return;
  }

  const Strides query_strides = byte_strides(operands.input(query), rank);
  const Strides result_strides = byte_strides(output, rank);
  rows_ =
      LoopNest(axes_between(output.shape, 0, rank - 1), std::array{query_strides, result_strides});
  query_column_stride_ = query_strides.back();

  // A group of query heads with the same keys and values counts as one, so it reads them once.
  const Strides key_strides = byte_strides(operands.input(key), rank);
  const Strides value_strides = byte_strides(operands.input(value), rank);
  heads_ =
      LoopNest(axes_between(output.shape, 0, rank - 2), std::array{key_strides, value_strides});
  if (heads_.innermost().strides == LoopNest::Offsets{}) {
    heads_.take_innermost();
  }

  const std::int64_t rows = rows_.count() / heads_.count();
  const std::int64_t keys = score_shape(operands).back();
  if (operands.inputs.size() - score_operand_count_ > row_table) {
    ragged_ = {.samples = output.shape[0],
               .tokens = keys,
               .heads_per_sample = heads_.count() / output.shape[0],
               .query_bytes = query_strides[0] / keys,
               .key_bytes = key_strides[0] / keys,
               .value_bytes = value_strides[0] / keys,
               .result_bytes = result_strides[0] / keys};
  }

  const std::int64_t depth = operands.input(query).shape.back();
  const DataType rounded = operand_type(parameters.precision, depth);
  full_head_.keys =
      AttentionOperand({depth, keys}, key_strides.back(), key_strides[rank - 2], rows, rounded);
  full_head_.values = AttentionOperand({keys, output.shape.back()}, value_strides[rank - 2],
                                       value_strides.back(), rows, rounded);
  score_stride_ = odd_lines(keys);

  const std::int64_t tile_rows = full_head_.keys.panels().micro_kernel().tile_rows;
  const std::int64_t cached_tiles = second_level_cache_bytes() / score_blocks_in_cache /
                                    (score_stride_ * float_bytes * tile_rows);
  const std::int64_t tiles =
      std::clamp(cached_tiles, divide_up(least_block_rows, tile_rows), most_block_rows / tile_rows);
  block_rows_ = std::min(tiles * tile_rows, rows);
  full_head_.row_blocks = cut_rows(rows);

  work_ = share_blocks(static_cast<double>(heads_.count()) * cycles_of_head(rows, keys),
                       operands.threads);
}

Partition AttentionKernel::cut_rows(std::int64_t rows) const {
  const std::int64_t tile_rows = full_head_.keys.panels().micro_kernel().tile_rows;
  return Partition::into(divide_up(rows, block_rows_), rows, rows > block_rows_ ? tile_rows : 1);
}

double AttentionKernel::cycles_of_head(std::int64_t rows, std::int64_t keys) const {
  // A score costs two dot products, and its exponential about 24 more multiply-adds. A row's
  // reductions and calls take about 150 cycles, however short it is. Fetching a head takes as long
  // as using it for 16 rows.
  const std::int64_t multiply_adds = full_head_.keys.depth() + full_head_.values.columns() + 24;
  const double cycles_per_row =
      static_cast<double>(keys) * static_cast<double>(multiply_adds) /
      static_cast<double>(2 * full_head_.keys.panels().micro_kernel().lanes);
  return static_cast<double>(rows) * (150 + cycles_per_row) + 16 * cycles_per_row;
}

SharedWork AttentionKernel::share_blocks(double cycles, int threads) const {
  const std::int64_t blocks_per_head = full_head_.row_blocks.count();
  const std::int64_t blocks = heads_.count() * blocks_per_head;

  // Threads that share a head each fetch it, so they take whole heads when there are enough.
  const bool whole_heads = heads_.count() >= 4 * std::int64_t{threads};
  return {blocks, cycles / static_cast<double>(blocks), threads, whole_heads ? blocks_per_head : 1};
}

SharedWork AttentionKernel::share_live_blocks(const RaggedRows& rows) const {
  const std::int64_t members = full_head_.row_blocks.total() / ragged_.tokens;

  double cycles = 0;
  for (std::int64_t sample = 0; sample < ragged_.samples; ++sample) {
    const std::int64_t live = rows[sample].rows.count;
    cycles += cycles_of_head(members * live, live);
  }
  return share_blocks(cycles * static_cast<double>(ragged_.heads_per_sample), work_.threads());
}

double AttentionKernel::share_of_flops(const Launch& launch) const {
  if (ragged_.samples == 0) {
    return 1;
  }

  const RaggedRows rows(launch.input(row_table), ragged_.tokens);
  double sum = 0;
  for (std::int64_t sample = 0; sample < ragged_.samples; ++sample) {
    const double live =
        static_cast<double>(rows[sample].rows.count) / static_cast<double>(ragged_.tokens);
    sum += live * live;
  }
  return sum / static_cast<double>(ragged_.samples);
}

std::int64_t AttentionKernel::slot_bytes() const {
  const auto& [keys, values, row_blocks] = full_head_;
  const std::int64_t row_floats =
      whole_lines(keys.depth()) + score_stride_ + whole_lines(values.columns());

  return next_multiple(visible_keys_bytes(), cache_line_bytes) +
         next_multiple(sizeof(Mask), cache_line_bytes) +
         next_multiple(keys.packed_bytes(), cache_line_bytes) +
         next_multiple(values.packed_bytes(), cache_line_bytes) +
         block_rows_ * row_floats * float_bytes +
         std::max(keys.scratch_bytes(block_rows_), values.scratch_bytes(block_rows_));
}

std::int64_t AttentionKernel::visible_keys_bytes() const {
  return full_head_.row_blocks.count() * std::int64_t{sizeof(std::optional<Range>)};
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
    return Tile{take(block_rows_ * stride), stride, float_bytes};
  };

  return {.visible_keys = reinterpret_cast<std::optional<Range>*>(take(visible_keys_bytes())),
          .mask = reinterpret_cast<Mask*>(take(sizeof(Mask))),
          .keys = take(full_head_.keys.packed_bytes()),
          .values = take(full_head_.values.packed_bytes()),
          .queries = take_block(full_head_.keys.depth()),
          .scores = take_block(score_stride_),
          .sums = take_block(full_head_.values.columns()),
          .products = next};
}

void AttentionKernel::launch(const Launch& launch) const {
  const bool is_ragged = ragged_.samples > 0;
  const SharedWork work =
      is_ragged ? share_live_blocks({launch.input(row_table), ragged_.tokens}) : work_;

  for (int slot = 0; slot < work.threads(); ++slot) {
    std::construct_at(scratch_of(launch, slot).mask);
  }

  work.run([&](Range blocks, int slot) {
    const Scratch scratch = scratch_of(launch, slot);
    const MatrixUnit matrix_unit(full_head_.keys.panels().micro_kernel().uses_matrix_unit);

    if (is_ragged) {
      attend_samples(launch, blocks, scratch);
    } else {
      attend_heads(launch, full_head_, nullptr, blocks, scratch);
    }
  });
}

void AttentionKernel::attend_samples(const Launch& launch, Range blocks,
                                     const Scratch& scratch) const {
  const RaggedRows table(launch.input(row_table), ragged_.tokens);
  const std::int64_t members = full_head_.row_blocks.total() / ragged_.tokens;
  const std::int64_t blocks_per_sample = ragged_.heads_per_sample * full_head_.row_blocks.count();

  for (std::int64_t index = blocks.first / blocks_per_sample;
       index * blocks_per_sample < blocks.end(); ++index) {
    const RaggedSample sample = table[index];
    const std::int64_t live = sample.rows.count;
    if (live == 0) {
      continue;
    }

    const std::int64_t rows = members * live;
    const HeadPlan plan{full_head_.keys.resized({full_head_.keys.depth(), live}, rows),
                        full_head_.values.resized({live, full_head_.values.columns()}, rows),
                        cut_rows(rows)};
    const Range own = Range::between(std::max(blocks.first, index * blocks_per_sample),
                                     std::min(blocks.end(), (index + 1) * blocks_per_sample));
    attend_heads(launch, plan, &sample, own, scratch);
  }
}

void AttentionKernel::attend_heads(const Launch& launch, const HeadPlan& plan,
                                   const RaggedSample* sample, Range blocks,
                                   const Scratch& scratch) const {
  const std::int64_t blocks_per_head = full_head_.row_blocks.count();

  for (std::int64_t index = blocks.first / blocks_per_head; index * blocks_per_head < blocks.end();
       ++index) {
    const std::int64_t first = std::max<std::int64_t>(blocks.first - index * blocks_per_head, 0);
    const std::int64_t end =
        std::min(blocks.end() - index * blocks_per_head, plan.row_blocks.count());
    if (first >= end) {
      continue;
    }

    Head head = prepare_head(launch, plan, sample, index, scratch);
    for (std::int64_t block = first; block < end; ++block) {
      if (block > 0) {
        checkpoint();
      }
      attend(launch, head, block, scratch);
    }
  }
}

AttentionKernel::Head AttentionKernel::prepare_head(const Launch& launch, const HeadPlan& plan,
                                                    const RaggedSample* sample, std::int64_t index,
                                                    const Scratch& scratch) const {
  const std::int64_t first_row = index * full_head_.row_blocks.total();
  const LoopNest::Offsets offsets = heads_.offsets_at(index);

  // The rows from the sample's place in the capacity to where it is packed.
  const std::int64_t shift =
      sample == nullptr ? 0
                        : sample->rows.first - index / ragged_.heads_per_sample * ragged_.tokens;

  const bool may_skip = score_program_.can_hide_keys() &&
                        plan.keys.columns() > ScoreProgram::tile_keys &&
                        plan.row_blocks.total() >= least_rows_to_skip;
  if (may_skip) {
    const Mask mask{sample == nullptr ? nullptr : sample->positions,
                    score_program_.operand_offsets(first_row)};
    if (std::exchange(*scratch.mask, mask) != mask) {
      std::uninitialized_fill_n(scratch.visible_keys, plan.row_blocks.count(), std::nullopt);
    }
  }

  const std::byte* keys = launch.input(key) + (offsets[key_offset] + shift * ragged_.key_bytes);
  const std::byte* values =
      launch.input(value) + (offsets[value_offset] + shift * ragged_.value_bytes);
  return {.plan = plan,
          .queries = {.first_row = first_row, .sample = sample, .tokens = ragged_.tokens},
          .query_shift = shift * ragged_.query_bytes,
          .result_shift = shift * ragged_.result_bytes,
          .given_keys = keys,
          .given_values = values,
          .keys = plan.keys.prepare(keys, scratch.keys),
          .values = plan.values.prepare(values, scratch.values),
          .may_skip = may_skip};
}

template <class Visitor>
void AttentionKernel::for_each_run(const QueryBlock& block, const Visitor& visit) const {
  block.for_each_member([&](std::int64_t done, std::int64_t member_row, Range queries) {
    const Range rows{member_row + queries.first, queries.count};
    rows_.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
      visit(Range{done + run.first - rows.first, run.count}, offsets);
    });
  });
}

void AttentionKernel::attend(const Launch& launch, Head& head, std::int64_t block_index,
                             const Scratch& scratch) const {
  const AttentionOperand& keys = head.plan.keys;
  const LoopNest::Offsets& row_strides = rows_.innermost().strides;

  QueryBlock block = head.queries;
  block.rows = head.plan.row_blocks[block_index];
  const std::int64_t rows = block.rows.count;

  for_each_run(block, [&](Range run, const LoopNest::Offsets& offsets) {
    const ConstTile queries{launch.input(query) + (offsets[query_offset] + head.query_shift),
                            row_strides[query_offset], query_column_stride_};
    multiply_({run.count, keys.depth()}, std::array{queries, one_per_row(&scale_, 0)}.data(),
              scratch.queries.from(run.first, 0));
  });

  std::array<float, most_block_rows> reciprocals;
  const auto weigh = [&](Range some_keys) {
    keys.multiply({rows, {0, keys.depth()}, some_keys}, scratch.queries, head.keys, scratch.scores,
                  scratch.products);
    score_program_.apply(block, some_keys, launch.inputs.last(score_operand_count_),
                         scratch.scores);
    return row_routines_->softmax_numerators(rows, some_keys, scratch.scores, reciprocals.data());
  };

  // A row that sees no key gives weight to the hidden ones after all.
  const Range all_keys{0, keys.columns()};
  Range weighed = head.may_skip ? choose_keys(launch, head, block, block_index, scratch) : all_keys;
  if (weigh(weighed) < ScoreProgram::least_peak && weighed != all_keys) {
    weighed = all_keys;
    weigh(weighed);
  }
  sum_values(head, rows, weighed, reciprocals.data(), scratch);

  for_each_run(block, [&](Range run, const LoopNest::Offsets& offsets) {
    const std::array<ConstTile, 2> factors = {scratch.sums.from(run.first, 0),
                                              one_per_row(&reciprocals[run.first], 1)};
    multiply_({run.count, head.plan.values.columns()}, factors.data(),
              {launch.output() + (offsets[result_offset] + head.result_shift),
               row_strides[result_offset], float_bytes});
  });
}

Range AttentionKernel::choose_keys(const Launch& launch, Head& head, const QueryBlock& block,
                                   std::int64_t block_index, const Scratch& scratch) const {
  const auto& [keys, values, row_blocks] = head.plan;
  const Range all_keys{0, keys.columns()};

  std::optional<Range>& visible = scratch.visible_keys[block_index];
  if (!visible) {
    visible = score_program_.visible_keys(block, all_keys.count,
                                          launch.inputs.last(score_operand_count_), scratch.scores);
  }
  if (visible->count == 0 || *visible == all_keys) {
    return all_keys;
  }

  // Even a weight of zero passes on a value that is not finite.
  if (!head.longest_key) {
    const float longest_value = row_routines_->longest_row({values.depth(), values.columns()},
                                                           values.unpacked(head.given_values));
    head.longest_key = std::isfinite(longest_value)
                           ? row_routines_->longest_row({keys.columns(), keys.depth()},
                                                        keys.unpacked(head.given_keys).transposed())
                           : longest_value;
  }

  // No score is larger than the product of two lengths, but for rounding to bfloat16.
  const float longest_query =
      row_routines_->longest_row({block.rows.count, keys.depth()}, scratch.queries);
  const bool is_bounded = 1.02F * longest_query * *head.longest_key <= ScoreProgram::largest_score;
  return is_bounded ? *visible : all_keys;
}

void AttentionKernel::sum_values(const Head& head, std::int64_t rows, Range keys,
                                 float* reciprocals, const Scratch& scratch) const {
  const AttentionOperand& values = head.plan.values;
  const std::int64_t width = values.columns();
  const auto multiply = [&] {
    values.multiply({rows, keys, {0, width}}, scratch.scores, head.values, scratch.sums,
                    scratch.products);
  };

  // With no keys the results are empty sums. And one NaN in a softmax makes its whole row NaN.
  for (std::int64_t row = 0; row < rows; ++row) {
    if (keys.count == 0 || (zeroes_nan_weights_ && !std::isfinite(reciprocals[row]))) {
      std::fill_n(scratch.scores.row<float>(row) + keys.first, keys.count, 0.0F);
      reciprocals[row] = 1;
    }
  }
  multiply();

  // A sum can overflow where the mean would not. Such a row divides its weights first instead.
  if (!row_routines_->are_finite({rows, width}, scratch.sums)) {
    for (std::int64_t row = 0; row < rows; ++row) {
      if (!row_routines_->are_finite({1, width}, scratch.sums.from(row, 0))) {
        const Tile weights = scratch.scores.from(row, keys.first);
        const std::array<ConstTile, 2> factors = {weights, one_per_row(&reciprocals[row], 0)};
        multiply_({1, keys.count}, factors.data(), weights);
        reciprocals[row] = 1;
      }
    }
    multiply();
  }
}

}  // namespace headrace::cpu
