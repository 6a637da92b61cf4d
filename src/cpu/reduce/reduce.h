#pragma once

#include <cstdint>

#include "cpu/reduce/microkernels/fold.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile.h"
#include "primitives/reduce.h"

namespace headrace::cpu {

/// Reduces with the pointwise routines. An output's terms are dealt in turn to a fixed number of
/// partial results, which are then folded in halves. That order is the same whether vectors run
/// along the terms or across the outputs, so it does not depend on the sizes of the kept axes.
class ReduceKernel {
 public:
  ReduceKernel(const Reduction& reduction, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  /// Reduces outputs that are neighbours along the innermost kept axis.
  void reduce_group(std::int64_t outputs, const std::byte* input, std::byte* output) const;

  /// Leaves in the first of `rows` the fold of the partial results `first`, `first + step` and so
  /// on. Only the other rows hold what is on the way.
  void reduce_subtree(std::int64_t outputs, const std::byte* input, std::int64_t first,
                      std::int64_t step, const Tile& rows) const;

  void finish(std::int64_t outputs, const Tile& totals, const std::byte* input,
              std::byte* output) const;

  /// Computes again, in float64, each mean whose sum has overflowed, or whose terms may all be
  /// equal. A norm that is spelled out would magnify the rounding of the latter to about 1.
  void mend_means(std::int64_t outputs, const std::byte* input, float* means) const;

  // These take tiles with a row for each output and a column for each term. Vectors run the way
  // that the partial results are dense.

  /// Deals a run of terms to the partial results. The first term has the number `first`.
  void deal(std::int64_t first, Extent extent, const ConstTile& terms, const Tile& partials,
            const Tile& staged) const;

  /// The same for whole rounds, from partial result 0 on.
  void deal_rounds(std::int64_t outputs, std::int64_t rounds, const ConstTile& terms,
                   const Tile& partials) const;

  /// Returns the tile whose first column has the results.
  Tile fold_halves(Extent extent, Tile partials, std::byte* spare) const;

  void apply(TileRoutine routine, Extent extent, ConstTile first, ConstTile second,
             Tile result) const;
  void combine(Extent extent, const Tile& partials, const ConstTile& terms) const;

  /// Partial results have the input's type, except that a mean of integers sums in 64 bits.
  std::int64_t element_bytes_;
  std::int64_t partial_bytes_;
  TileRoutine to_partial_;
  TileRoutine from_partial_;
  TileRoutine combine_;

  /// Null unless the input is dense the way that vectors run.
  simd::FoldRoutine fold_ = nullptr;

  /// Null unless the reduction is a mean.
  TileRoutine divide_ = nullptr;

  bool is_float32_mean_ = false;

  // Each holds the bits of one partial result.
  std::uint64_t identity_ = 0;
  std::uint64_t divisor_ = 0;

  LoopNest kept_;
  LoopNest reduced_;
  bool runs_along_terms_;

  /// Whether wide rows of outputs take one partial result at a time, in the order of the folding.
  bool goes_depth_first_;

  /// Whether terms that lie side by side must become rows of outputs.
  bool transposes_terms_;
  CopyRoutine transpose_;

  /// The most outputs whose partial results fit the first-level cache.
  std::int64_t group_size_;
  SharedWork outputs_;
};

}  // namespace headrace::cpu
