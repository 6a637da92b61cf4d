#include "cpu/attention/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "cpu/attention/attention_parts.h"
#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/threads/task_memory.h"
#include "cpu/tiles/tile_routines.h"
#include "primitives/precision.h"
#include "runtime/state/block_readers.h"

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

Layout AttentionKernel::stored_layout(const Layout& dense) {
  return with_heads_inside(dense);
}

AttentionKernel::AttentionKernel(const AttentionParameters& parameters, const Operands& operands)
    : scale_(parameters.scale),
      zeroes_nan_weights_(parameters.zeroes_nan_weights),
      has_sinks_(parameters.has_sinks),
      hiding_(parameters.may_ignore_hidden_values ? ScoreProgram::Hiding::replaces
                                                  : ScoreProgram::Hiding::lowers),
      score_operand_count_(parameters.scores.operands_in(operands.inputs).size()),
      score_program_(parameters.scores, operands.inputs.last(score_operand_count_),
                     score_shape(operands)),
      row_routines_(&simd::row_routines()),
      multiply_(function_routine(Function::multiply, DataType::float32)),
      add_(function_routine(Function::add, DataType::float32)) {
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
  if (has_sinks_) {
    sinks_ = LoopNest(axes_between(output.shape, 0, rank - 1),
                      std::array{byte_strides(*operands.inputs.back(), rank)});
  }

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
  full_head_.keys = AttentionOperand(
      {keys, depth}, {operands.input(key).dtype, key_strides[rank - 2], key_strides.back(), true},
      rows, rounded);
  full_head_.values = AttentionOperand(
      {keys, output.shape.back()},
      {operands.input(value).dtype, value_strides[rank - 2], value_strides.back(), false}, rows,
      rounded);
  score_stride_ = odd_lines(keys);

  const std::int64_t tile_rows = full_head_.keys.panels().micro_kernel().tile_rows;
  const std::int64_t cached_tiles = second_level_cache_bytes() / score_blocks_in_cache /
                                    (score_stride_ * float_bytes * tile_rows);
  const std::int64_t tiles =
      std::clamp(cached_tiles, divide_up(least_block_rows, tile_rows), most_block_rows / tile_rows);
  block_rows_ = std::min(tiles * tile_rows, rows);
  full_head_.row_blocks = cut_rows(rows);

  const double cycles = static_cast<double>(heads_.count()) * cycles_of_head(rows, keys);
  if (should_split_context(useful_threads(operands.threads, cycles))) {
    split_passes_ = divide_up(keys, AttentionOperand::pass_depth);
    const std::int64_t passes = heads_.count() * split_passes_;
    work_ = {passes, cycles / static_cast<double>(passes), operands.threads};
  } else {
    work_ = share_blocks(cycles, operands.threads);
  }
}

bool AttentionKernel::reads_blocks(std::size_t input, const Layout& layout,
                                   const VariableMemory& cache) const {
  return (input == key || input == value) && ragged_.samples == 0 &&
         cache.has_positions_along(layout, layout.rank() - 2);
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

std::int64_t AttentionKernel::sum_blocks() const {
  const bool has_groups = full_head_.values.depth() > group_passes * AttentionOperand::pass_depth;
  return std::max<std::int64_t>(split_passes_, has_groups ? 2 : 1);
}

std::int64_t AttentionKernel::slot_bytes() const {
  const auto& [keys, values, row_blocks] = full_head_;
  const std::int64_t row_floats =
      whole_lines(keys.depth()) + score_stride_ + sum_blocks() * whole_lines(values.columns());

  return next_multiple(visible_keys_bytes(), cache_line_bytes) +
         next_multiple(sizeof(Mask), cache_line_bytes) +
         next_multiple(keys.packed_bytes(), cache_line_bytes) +
         next_multiple(values.packed_bytes(), cache_line_bytes) +
         (block_rows_ * row_floats + whole_lines(block_rows_)) * float_bytes +
         std::max(keys.scratch_bytes(block_rows_), values.scratch_bytes(block_rows_));
}

std::int64_t AttentionKernel::visible_keys_bytes() const {
  return full_head_.row_blocks.count() * std::int64_t{sizeof(std::optional<Range>)};
}

std::size_t AttentionKernel::workspace_bytes() const {
  return (split_passes_ > 0 ? heads_.count() : work_.threads()) * slot_bytes();
}

AttentionKernel::Scratch AttentionKernel::scratch_in(std::byte* memory) const {
  std::byte* next = memory;
  const auto take = [&](std::int64_t bytes) {
    return std::exchange(next, next + next_multiple(bytes, cache_line_bytes));
  };
  const auto take_blocks = [&](std::int64_t count, std::int64_t columns) {
    const std::int64_t stride = whole_lines(columns) * float_bytes;
    return Tile{take(count * block_rows_ * stride), stride, float_bytes};
  };

  return {.visible_keys = reinterpret_cast<std::optional<Range>*>(take(visible_keys_bytes())),
          .mask = reinterpret_cast<Mask*>(take(sizeof(Mask))),
          .keys = take(full_head_.keys.packed_bytes()),
          .values = take(full_head_.values.packed_bytes()),
          .queries = take_blocks(1, full_head_.keys.depth()),
          .scores = take_blocks(1, score_stride_),
          .reciprocals = reinterpret_cast<float*>(take(block_rows_ * float_bytes)),
          .sums = take_blocks(sum_blocks(), full_head_.values.columns()),
          .products = next};
}

void AttentionKernel::launch(const Launch& launch, const Call* call) const {
  const auto cache_of = [&](Operand operand) {
    return call == nullptr || call->blocks == nullptr ? nullptr
                                                      : call->blocks->find(launch.input(operand));
  };
  const Arguments arguments{launch, cache_of(key), cache_of(value)};

  if (split_passes_ > 0) {
    attend_to_split_context(arguments);
    return;
  }

  const bool is_ragged = ragged_.samples > 0;
  const SharedWork work =
      is_ragged ? share_live_blocks({launch.input(row_table), ragged_.tokens}) : work_;

  work.run([&](Range blocks, int slot) {
    const TaskMemory memory(launch, slot, slot_bytes());
    const Scratch scratch = scratch_in(memory.bytes());
    std::construct_at(scratch.mask);
    const MatrixUnit matrix_unit(full_head_.keys.panels().micro_kernel().uses_matrix_unit);

    if (is_ragged) {
      attend_samples(arguments, blocks, scratch);
    } else {
      attend_heads(arguments, full_head_, nullptr, blocks, scratch);
    }
  });
}

void AttentionKernel::attend_samples(const Arguments& arguments, Range blocks,
                                     const Scratch& scratch) const {
  const RaggedRows table(arguments.launch.input(row_table), ragged_.tokens);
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
    const HeadPlan plan{full_head_.keys.resized(live, rows), full_head_.values.resized(live, rows),
                        cut_rows(rows)};
    const Range own = Range::between(std::max(blocks.first, index * blocks_per_sample),
                                     std::min(blocks.end(), (index + 1) * blocks_per_sample));
    attend_heads(arguments, plan, &sample, own, scratch);
  }
}

void AttentionKernel::attend_heads(const Arguments& arguments, const HeadPlan& plan,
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

    Head head = prepare_head(arguments, plan, sample, index, scratch);
    for (std::int64_t block = first; block < end; ++block) {
      if (block > 0) {
        checkpoint();
      }
      attend(arguments.launch, head, block, scratch);
    }
  }
}

bool AttentionKernel::may_skip(const HeadPlan& plan) const {
  return score_program_.can_hide_keys() && plan.keys.columns() > ScoreProgram::tile_keys &&
         (plan.row_blocks.total() >= least_rows_to_skip ||
          hiding_ == ScoreProgram::Hiding::replaces);
}

AttentionKernel::Head AttentionKernel::prepare_head(const Arguments& arguments,
                                                    const HeadPlan& plan,
                                                    const RaggedSample* sample, std::int64_t index,
                                                    const Scratch& scratch) const {
  const std::int64_t first_row = index * full_head_.row_blocks.total();
  const LoopNest::Offsets offsets = heads_.offsets_at(index);

  // The rows from the sample's place in the capacity to where it is packed.
  const std::int64_t shift =
      sample == nullptr ? 0
                        : sample->rows.first - index / ragged_.heads_per_sample * ragged_.tokens;

  if (may_skip(plan)) {
    const Mask mask{sample == nullptr ? nullptr : sample->positions,
                    score_program_.operand_offsets(first_row)};
    if (std::exchange(*scratch.mask, mask) != mask) {
      std::uninitialized_fill_n(scratch.visible_keys, plan.row_blocks.count(), std::nullopt);
    }
  }

  const Launch& launch = arguments.launch;
  HeadMemory keys{launch.input(key) + (offsets[key_offset] + shift * ragged_.key_bytes),
                  arguments.keys};
  HeadMemory values{launch.input(value) + (offsets[value_offset] + shift * ragged_.value_bytes),
                    arguments.values};
  keys.next = values.start;
  values.next = keys.start + heads_.innermost().strides[key_offset];

  return {.plan = plan,
          .queries = {.first_row = first_row, .sample = sample, .tokens = ragged_.tokens},
          .query_shift = shift * ragged_.query_bytes,
          .result_shift = shift * ragged_.result_bytes,
          .given_keys = keys,
          .given_values = values,
          .keys = plan.keys.prepare(keys, scratch.keys, scratch.products),
          .values = plan.values.prepare(values, scratch.values, scratch.products),
          .may_skip = may_skip(plan)};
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
  const QueryBlock block = head.block(block_index);
  scale_queries(launch, head, block, scratch);

  const Range all_keys{0, head.plan.keys.columns()};
  Range keys = head.may_skip ? choose_keys(launch, head, block, block_index, scratch) : all_keys;
  score(launch, head, block, keys, scratch);

  // A row that sees no key gives weight to the hidden ones after all.
  if (weigh(launch, block, keys, scratch) < ScoreProgram::least_peak && keys != all_keys) {
    keys = all_keys;
    score(launch, head, block, keys, scratch);
    weigh(launch, block, keys, scratch);
  }

  clear_empty_rows(block.rows.count, keys, scratch);
  sum_values(head, block.rows.count, keys, scratch);
  finish(launch, head, block, keys, scratch);
}

Range AttentionKernel::choose_keys(const Launch& launch, Head& head, const QueryBlock& block,
                                   std::int64_t block_index, const Scratch& scratch) const {
  const auto& [keys, values, row_blocks] = head.plan;
  const Range all_keys{0, keys.columns()};

  std::optional<Range>& visible = scratch.visible_keys[block_index];
  if (!visible) {
    visible = score_program_.visible_keys(block, all_keys.count, hiding_,
                                          launch.inputs.last(score_operand_count_), scratch.scores);
  }
  if (visible->count == 0 || *visible == all_keys) {
    return all_keys;
  }

  if (hiding_ == ScoreProgram::Hiding::replaces) {
    return *visible;
  }

  // Even a weight of zero passes on a value that is not finite.
  if (!head.longest_key) {
    const float longest_value = values.longest_row(head.given_values, scratch.products);
    head.longest_key = std::isfinite(longest_value)
                           ? keys.longest_row(head.given_keys, scratch.products)
                           : longest_value;
  }

  // No score is larger than the product of two lengths, but for rounding to bfloat16.
  const float longest_query =
      row_routines_->longest_row({block.rows.count, keys.depth()}, scratch.queries);
  const bool is_bounded = 1.02F * longest_query * *head.longest_key <= ScoreProgram::largest_score;
  return is_bounded ? *visible : all_keys;
}

void AttentionKernel::scale_queries(const Launch& launch, const Head& head, const QueryBlock& block,
                                    const Scratch& scratch) const {
  for_each_run(block, [&](Range run, const LoopNest::Offsets& offsets) {
    const ConstTile queries{launch.input(query) + (offsets[query_offset] + head.query_shift),
                            rows_.innermost().strides[query_offset], query_column_stride_};
    multiply_({run.count, head.plan.keys.depth()},
              std::array{queries, one_per_row(&scale_, 0)}.data(),
              scratch.queries.from(run.first, 0));
  });
}

void AttentionKernel::score(const Launch& launch, const Head& head, const QueryBlock& block,
                            Range keys, const Scratch& scratch) const {
  const AttentionOperand& operand = head.plan.keys;
  const TileProgram::Addresses operands = launch.inputs.last(score_operand_count_);
  const std::optional bias =
      operand.is_read_in_place() ? std::nullopt : score_program_.as_post_op(block, operands);

  AttentionOperand::Part part{block.rows.count, {0, operand.depth()}, keys};
  if (bias) {
    part.post_ops.list = {&*bias, 1};
  }

  operand.multiply(part, scratch.queries, head.keys, scratch.scores, scratch.products);
  if (!bias) {
    score_program_.apply(block, keys, operands, scratch.scores);
  }
}

float AttentionKernel::weigh(const Launch& launch, const QueryBlock& block, Range keys,
                             const Scratch& scratch) const {
  std::array<float, most_block_rows> sinks;
  if (has_sinks_) {
    block.for_each_member([&](std::int64_t done, std::int64_t member_row, Range queries) {
      for (std::int64_t row = queries.first; row < queries.end(); ++row) {
        const std::int64_t position = block.sample == nullptr ? row : block.sample->positions[row];
        sinks[done++] = *reinterpret_cast<const float*>(
            launch.inputs.back() + sinks_.offsets_at(member_row + position)[0]);
      }
    });
  }

  return row_routines_->softmax_numerators(block.rows.count, keys, scratch.scores,
                                           has_sinks_ ? sinks.data() : nullptr,
                                           scratch.reciprocals);
}

/// With no keys the results are empty sums. And one NaN in a softmax makes its whole row NaN.
void AttentionKernel::clear_empty_rows(std::int64_t rows, Range keys,
                                       const Scratch& scratch) const {
  for (std::int64_t row = 0; row < rows; ++row) {
    if (keys.count == 0 || (zeroes_nan_weights_ && !std::isfinite(scratch.reciprocals[row]))) {
      std::fill_n(scratch.scores.row<float>(row) + keys.first, keys.count, 0.0F);
      scratch.reciprocals[row] = 1;
    }
  }
}

void AttentionKernel::sum_values(const Head& head, std::int64_t rows, Range keys,
                                 const Scratch& scratch) const {
  const AttentionOperand& values = head.plan.values;
  std::int64_t first = keys.first;

  do {
    const std::int64_t end = next_multiple(first + 1, group_passes * AttentionOperand::pass_depth);
    const std::int64_t block = first == keys.first ? 0 : 1;

    values.multiply({rows, Range::between(first, std::min(end, keys.end())), {0, values.columns()}},
                    scratch.scores, head.values, scratch.sums.from(block * block_rows_, 0),
                    scratch.products);
    if (block > 0) {
      add_sums(rows, block, 0, scratch);
    }
    first = end;
  } while (first < keys.end());
}

void AttentionKernel::add_sums(std::int64_t rows, std::int64_t source, std::int64_t target,
                               const Scratch& scratch) const {
  const Tile total = scratch.sums.from(target * block_rows_, 0);
  const std::array<ConstTile, 2> terms = {scratch.sums.from(source * block_rows_, 0), total};
  add_({rows, full_head_.values.columns()}, terms.data(), total);
}

void AttentionKernel::finish(const Launch& launch, const Head& head, const QueryBlock& block,
                             Range keys, const Scratch& scratch) const {
  const std::int64_t rows = block.rows.count;
  const std::int64_t width = head.plan.values.columns();
  float* reciprocals = scratch.reciprocals;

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
    sum_values(head, rows, keys, scratch);
  }

  for_each_run(block, [&](Range run, const LoopNest::Offsets& offsets) {
    const std::array<ConstTile, 2> factors = {scratch.sums.from(run.first, 0),
                                              one_per_row(&reciprocals[run.first], 1)};
    multiply_({run.count, width}, factors.data(),
              {launch.output() + (offsets[result_offset] + head.result_shift),
               rows_.innermost().strides[result_offset], float_bytes});
  });
}

}  // namespace headrace::cpu
