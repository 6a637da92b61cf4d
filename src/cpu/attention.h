#pragma once

#include <array>
#include <cstdint>

#include "cpu/loop_nest.h"
#include "cpu/panels.h"
#include "cpu/thread_pool.h"
#include "cpu/tile_program.h"
#include "primitives/attention.h"

namespace headrace::cpu {

/// A thread packs one head's keys and values, then takes its queries a block at a time through
/// the scores, their softmax and the product with the values. A block holds whole rows of scores,
/// so nothing is ever rescaled, and a row's sums have one order.
class AttentionKernel {
 public:
  /// With four axes, [batch, queries, heads, width], so that joining the heads is a view.
  static Layout stored_layout(const Layout& dense);

  AttentionKernel(const AttentionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const;

  void launch(const Launch& launch) const;

 private:
  struct Scratch;
  struct Head;

  std::int64_t scratch_floats() const;
  Scratch scratch_of(const Launch& launch, int slot) const;
  Head head_at(const Launch& launch, std::int64_t index) const;

  void pack(const Head& head, const Scratch& scratch) const;
  void attend(const Launch& launch, const Head& head, Range queries, const Scratch& scratch) const;

  float scale_;
  Panels keys_;
  Panels values_;
  TileProgram score_program_;

  const simd::RowRoutines* row_routines_;
  TileRoutine multiply_;

  /// For the query, the key, the value and the output.
  LoopNest heads_;
  std::array<std::int64_t, 4> row_strides_{};
  std::array<std::int64_t, 4> column_strides_{};

  /// The floats from one row of scores to the next.
  std::int64_t score_stride_;

  Partition query_blocks_;

  /// Its items are the query blocks of all heads.
  SharedWork work_;
};

}  // namespace headrace::cpu
