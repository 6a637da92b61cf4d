#include "cpu/attention/score_program.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

namespace headrace::cpu {
namespace {

/// Moves each key's score to the column of its position, counted from the first key's.
void spread_over_holes(std::int64_t rows, Range keys, const std::int64_t* positions,
                       const Tile& scores) {
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* first = scores.row<float>(row) + keys.first;
    for (std::int64_t key = keys.end(); key-- > keys.first;) {
      first[positions[key] - positions[keys.first]] = first[key - keys.first];
    }
  }
}

void close_holes(std::int64_t rows, Range keys, const std::int64_t* positions, const Tile& scores) {
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* first = scores.row<float>(row) + keys.first;
    for (std::int64_t key = keys.first; key < keys.end(); ++key) {
      first[key - keys.first] = first[positions[key] - positions[keys.first]];
    }
  }
}

}  // namespace

ScoreProgram::ScoreProgram(const PointwiseProgram& program, std::span<const Layout* const> operands,
                           const Shape& shape)
    : program_(program, operands, shape, TileProgram::Parts::blocks),
      trend_(operands.empty() ? Trend::unknown : trend_of(program)),
      queries_(shape[shape.size() - 2]) {
  if (operands.size() != 1 || program.instruction_count != 1) {
    return;
  }

  const Instruction& only = program.instructions().front();
  const Strides strides = byte_strides(*operands[0], shape.size());
  if (only.function == Function::add && only.operands[0] != only.operands[1] &&
      strides.back() == float_bytes) {
    bias_stride_ = strides[shape.size() - 2] / float_bytes;
  }
}

std::optional<simd::PostOp> ScoreProgram::as_post_op(const QueryBlock& block,
                                                     TileProgram::Addresses operands) const {
  const RaggedSample* sample = block.sample;
  const std::int64_t live = sample == nullptr ? queries_ : sample->rows.count;
  const Range positions = sample == nullptr ? Range{0, live} : sample->span_of({0, live});

  // Its rows are evenly spaced within one member of a group, and between no holes.
  const std::int64_t member = block.rows.first / live;
  if (!bias_stride_ || positions.count != live || block.rows.end() > (member + 1) * live) {
    return std::nullopt;
  }

  const std::int64_t row =
      block.first_row + member * queries_ + positions.first + block.rows.first % live;
  const std::byte* first = operands[0] + program_.offsets_at(row)[0];
  return simd::PostOp{.kind = simd::PostOp::Kind::add,
                      .operand = first + positions.first * float_bytes,
                      .row_stride = *bias_stride_};
}

ScoreProgram::Trend ScoreProgram::trend_of(const PointwiseProgram& program) {
  const auto trend_in = [](Function function, std::size_t operand) {
    switch (function) {
      case Function::add:
      case Function::minimum:
      case Function::maximum:
      case Function::tanh:
        return Trend::rising;
      case Function::multiply:
      case Function::negate:
        return Trend::monotonic;
      case Function::subtract:
        return operand == 0 ? Trend::rising : Trend::monotonic;
      case Function::divide:
        return operand == 0 ? Trend::monotonic : Trend::unknown;
      case Function::select:
        return operand == 0 ? Trend::unknown : Trend::rising;
      default:
        return Trend::unknown;
    }
  };

  // A register that does not follow from the score has none.
  std::array<std::optional<Trend>,
             PointwiseProgram::max_inputs + PointwiseProgram::max_instructions>
      trends{Trend::rising};
  std::size_t next = program.input_count;

  for (const Instruction& instruction : program.instructions()) {
    std::optional<Trend>& result = trends[next++];

    for (std::size_t operand = 0; operand < arity_of(instruction.function); ++operand) {
      if (const std::optional<Trend> given = trends[instruction.operands[operand]]) {
        result =
            result ? Trend::unknown : std::max(*given, trend_in(instruction.function, operand));
      }
    }
  }
  return trends[program.result()].value_or(Trend::rising);
}

void ScoreProgram::apply(const QueryBlock& block, Range keys, TileProgram::Addresses operands,
                         const Tile& scores) const {
  const RaggedSample* sample = block.sample;
  if (sample == nullptr) {
    program_.run_block({block.first_row + block.rows.first, block.rows.count}, keys, operands,
                       scores.from(0, keys.first));
    return;
  }
  if (program_.empty()) {
    return;
  }

  const Range positions = sample->span_of(keys);
  if (positions.count > keys.count) {
    spread_over_holes(block.rows.count, keys, sample->positions, scores);
  }

  block.for_each_member([&](std::int64_t done, std::int64_t member_row, Range queries) {
    sample->for_each_run(queries, [&](Range run, std::int64_t position) {
      program_.run_block({member_row + position, run.count}, positions, operands,
                         scores.from(done + run.first - queries.first, keys.first));
    });
  });

  if (positions.count > keys.count) {
    close_holes(block.rows.count, keys, sample->positions, scores);
  }
}

bool ScoreProgram::hides(const QueryBlock& block, Range keys, Hiding hiding,
                         TileProgram::Addresses operands, const Tile& scores) const {
  const auto hides_score = [&](float score, float limit = hidden_score) {
    for (std::int64_t row = 0; row < block.rows.count; ++row) {
      std::fill_n(scores.row<float>(row) + keys.first, keys.count, score);
    }
    apply(block, keys, operands, scores);

    int shown = 0;
    for (std::int64_t row = 0; row < block.rows.count; ++row) {
      for (const float result : std::span(scores.row<float>(row) + keys.first, keys.count)) {
        shown |= result <= limit ? 0 : 1;
      }
    }
    return shown == 0;
  };

  if (hiding == Hiding::replaces) {
    using Limits = std::numeric_limits<float>;
    return hides_score(Limits::quiet_NaN(), -Limits::infinity());
  }
  return hides_score(largest_score) && (trend_ == Trend::rising || hides_score(-largest_score));
}

Range ScoreProgram::visible_keys(const QueryBlock& block, std::int64_t keys, Hiding hiding,
                                 TileProgram::Addresses operands, const Tile& scores) const {
  // One row is mostly enough to see that a tile is needed, so a mask that hides nothing is cheap.
  const Partition tiles(keys, tile_keys);
  const auto is_hidden = [&](std::int64_t tile, std::int64_t likeliest_row) {
    QueryBlock one_row = block;
    one_row.rows = {likeliest_row, 1};
    return hides(one_row, tiles[tile], hiding, operands, scores) &&
           hides(block, tiles[tile], hiding, operands, scores);
  };

  std::int64_t first = 0;
  std::int64_t end = tiles.count();
  while (first < end && is_hidden(end - 1, block.rows.end() - 1)) {
    --end;
  }
  while (first + 1 < end && is_hidden(first, block.rows.first)) {
    ++first;
  }
  return Range::between(first * tile_keys, std::min(end * tile_keys, keys));
}

}  // namespace headrace::cpu
