#pragma once

#include <cstdint>

#include "cpu/attention/attention_operand.h"
#include "cpu/attention/score_program.h"
#include "cpu/reduce/microkernels/rows.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/attention.h"
#include "runtime/program/call.h"

namespace headrace::cpu {

/// A head is one matrix of keys and one of values, and its rows are all the queries in a run that
/// attend to them. A thread takes a head's rows a block at a time through the scores, their softmax
/// and the product with the values. A block holds whole rows of scores, so nothing is ever
/// rescaled, and a row's sums have one order.
///
/// A block skips the keys that its score program hides, where that is sure to change no bit.
///
/// It serves both primitives. With ragged rows, each sample's heads have a size of their own.
class AttentionKernel {
 public:
  /// With axes for heads, [batch, queries, heads..., width], so that joining the heads is a view.
  static Layout stored_layout(const Layout& dense);

  AttentionKernel(const AttentionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch, const Call* call = nullptr) const;

  bool reads_blocks(std::size_t input, const Layout& layout, const VariableMemory& cache) const;

  double share_of_flops(const Launch& launch) const;

 private:
  /// The passes over the values are added up in groups of this many, and then the groups, so that
  /// the rounding of a very long sum does not drift.
  static constexpr std::int64_t group_passes = 64;

  /// All that follows from the size of a head.
  struct HeadPlan {
    AttentionOperand keys;
    AttentionOperand values;
    Partition row_blocks;
  };

  /// All zero without ragged rows.
  struct Ragged {
    std::int64_t samples = 0;
    std::int64_t tokens = 0;
    std::int64_t heads_per_sample = 0;

    /// From one packed row to the next.
    std::int64_t query_bytes = 0;
    std::int64_t key_bytes = 0;
    std::int64_t value_bytes = 0;
    std::int64_t result_bytes = 0;
  };

  struct Arguments {
    const Launch& launch;

    /// Null unless they are caches with blocks.
    const VariableMemory* keys;
    const VariableMemory* values;
  };

  struct Scratch;
  struct Head;
  struct Mask;

  Partition cut_rows(std::int64_t rows) const;
  double cycles_of_head(std::int64_t rows, std::int64_t keys) const;
  SharedWork share_blocks(double cycles, int threads) const;
  SharedWork share_live_blocks(const RaggedRows& rows) const;

  std::int64_t sum_blocks() const;
  std::int64_t slot_bytes() const;
  std::int64_t visible_keys_bytes() const;
  Scratch scratch_in(std::byte* memory) const;

  /// `blocks` count through all heads, as if no sample had padding.
  void attend_samples(const Arguments& arguments, Range blocks, const Scratch& scratch) const;

  /// `sample` is null without ragged rows.
  void attend_heads(const Arguments& arguments, const HeadPlan& plan, const RaggedSample* sample,
                    Range blocks, const Scratch& scratch) const;

  bool should_split_context(int threads) const;
  void attend_to_split_context(const Arguments& arguments) const;

  bool may_skip(const HeadPlan& plan) const;

  Head prepare_head(const Arguments& arguments, const HeadPlan& plan, const RaggedSample* sample,
                    std::int64_t index, const Scratch& scratch) const;

  void attend(const Launch& launch, Head& head, std::int64_t block_index,
              const Scratch& scratch) const;

  /// The keys that the block needs, if each of its rows has a score that is not low.
  Range choose_keys(const Launch& launch, Head& head, const QueryBlock& block,
                    std::int64_t block_index, const Scratch& scratch) const;

  /// Calls `visit(run, offsets)` for each run of the block's rows that are evenly spaced.
  template <class Visitor>
  void for_each_run(const QueryBlock& block, const Visitor& visit) const;

  // A block's steps, in order. The product with the values comes before the last.

  void scale_queries(const Launch& launch, const Head& head, const QueryBlock& block,
                     const Scratch& scratch) const;
  void score(const Launch& launch, const Head& head, const QueryBlock& block, Range keys,
             const Scratch& scratch) const;

  /// Returns the lowest of the rows' peaks.
  float weigh(const Launch& launch, const QueryBlock& block, Range keys,
              const Scratch& scratch) const;

  void clear_empty_rows(std::int64_t rows, Range keys, const Scratch& scratch) const;
  void finish(const Launch& launch, const Head& head, const QueryBlock& block, Range keys,
              const Scratch& scratch) const;

  void sum_values(const Head& head, std::int64_t rows, Range keys, const Scratch& scratch) const;

  /// Adds one of the scratch's blocks of sums to another.
  void add_sums(std::int64_t rows, std::int64_t source, std::int64_t target,
                const Scratch& scratch) const;

  float scale_;
  bool zeroes_nan_weights_;
  bool has_sinks_;
  ScoreProgram::Hiding hiding_;
  std::size_t score_operand_count_;
  ScoreProgram score_program_;

  const simd::RowRoutines* row_routines_;
  TileRoutine multiply_;
  TileRoutine add_;

  /// For the key and the value.
  LoopNest heads_;

  /// For the query and the output.
  LoopNest rows_;
  std::int64_t query_column_stride_ = 0;

  /// Over the same rows.
  LoopNest sinks_;

  /// With ragged rows, that of a sample with no padding.
  HeadPlan full_head_;
  Ragged ragged_;

  /// The most that a block has.
  std::int64_t block_rows_ = 0;

  /// The floats from one row of scores to the next.
  std::int64_t score_stride_ = 0;

  /// Zero unless the context is split. Then it is how many passes a head has.
  std::int64_t split_passes_ = 0;

  /// Its items are the row blocks of all heads, or their passes.
  SharedWork work_;
};

}  // namespace headrace::cpu
