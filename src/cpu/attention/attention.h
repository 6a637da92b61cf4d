#pragma once

#include <cstdint>

#include "cpu/attention/attention_operand.h"
#include "cpu/pointwise/tile_program.h"
#include "cpu/reduce/microkernels/rows.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/attention.h"

namespace headrace::cpu {

/// A head is one matrix of keys and one of values, and its rows are all the queries in a run that
/// attend to them. A thread takes a head's rows a block at a time through the scores, their softmax
/// and the product with the values. A block holds whole rows of scores, so nothing is ever
/// rescaled, and a row's sums have one order.
class AttentionKernel {
 public:
  /// With axes for heads, [batch, queries, heads..., width], so that joining the heads is a view.
  static Layout stored_layout(const Layout& dense);

  AttentionKernel(const AttentionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  struct Scratch;
  struct Head;

  void choose_blocks(std::int64_t rows_per_head, int threads);

  std::int64_t slot_bytes() const;
  std::int64_t product_scratch_bytes() const;
  Scratch scratch_of(const Launch& launch, int slot) const;
  Head prepare_head(const Launch& launch, std::int64_t index, const Scratch& scratch) const;

  /// `rows` count through all heads.
  void attend(const Launch& launch, const Head& head, Range rows, const Scratch& scratch) const;

  float scale_;
  bool zeroes_nan_weights_;
  AttentionOperand keys_;
  AttentionOperand values_;
  TileProgram score_program_;

  const simd::RowRoutines* row_routines_;
  TileRoutine multiply_;

  /// For the key and the value.
  LoopNest heads_;

  /// For the query and the output.
  LoopNest rows_;
  std::int64_t query_column_stride_ = 0;

  /// The floats from one row of scores to the next.
  std::int64_t score_stride_ = 0;

  /// Of one head.
  Partition row_blocks_;

  /// Its items are the row blocks of all heads.
  SharedWork work_;
};

}  // namespace headrace::cpu
