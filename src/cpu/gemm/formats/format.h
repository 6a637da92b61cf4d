#pragma once

#include <cstdint>

#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/tiles/prefetch.h"
#include "cpu/tiles/tile.h"

// A *number format* is all that the GEMM driver does not know of a product: the types of its
// operands, how they are packed, and the micro-kernel that multiplies them. Sums reach the driver
// as 32 bits each. A format is a class with these members:
//
//     // One packed matrix, and the left operand's rows as the micro-kernel reads them.
//     using Right = ...;
//     using Left = ...;
//
//     GemmBlocking blocking() const;
//
//     // What `pack_left` and `open_panel` need together, for a left operand of that extent.
//     std::int64_t scratch_bytes(Extent left) const;
//
//     // Packs the rows that a kernel has found. `Source` is the format's choice.
//     Left pack_left(Extent extent, const Source& rows, std::byte* scratch) const;
//
//     // The memory that those steps of a panel lie in, for prefetching.
//     simd::Prefetch memory_of(const Right& right, std::int64_t panel, Range depth) const;
//
//     // Readies them for that many rows. The result goes to `multiply`, for each strip of the
//     rows. Panel open_panel(const Right& right, std::int64_t panel, Range depth, std::int64_t
//     rows,
//                      std::byte* scratch) const;
//
//     void multiply(const Left& left, const Panel& panel, const GemmStrip& strip) const;

namespace headrace::cpu {

/// How a format wants one matrix's product to be cut, and what it costs.
struct GemmBlocking {
  /// Of the columns.
  Partition panels;

  /// Of the depth. They decide the order of the sums, so they follow from the depth alone.
  Partition passes;

  /// So few rows use each weight once, and take the weights in the order that they are stored.
  std::int64_t most_gemv_rows = 0;

  /// What must stay in the second-level cache for each row of a block, while the panels pass.
  std::int64_t row_bytes = 0;

  /// With fewer rows than this, a block waits for its weights, and threads do better to share
  /// those.
  std::int64_t least_block_rows = 0;

  /// Unless zero: the rows of a block where all the weights stay in the cache.
  std::int64_t small_block_rows = 0;
  std::int64_t packed_bytes = 0;

  /// Fetching the weights costs as much as `fetching_rows` more rows.
  double cycles_per_row = 0;
  double fetching_rows = 0;

  /// Whether a strip's sums wait in a buffer for the rest of an epilogue, so that the output is
  /// written once and may have any type. That needs one pass, and no GEMV order. Otherwise the rest
  /// works in place, in a float32 output.
  bool stages_sums = false;

  bool uses_matrix_unit = false;
};

/// One call of a micro-kernel: some rows times one panel, over one pass.
struct GemmStrip {
  Extent extent;
  std::int64_t depth;

  /// Where they begin in the packed left operand.
  std::int64_t left_row;
  std::int64_t left_step;

  Tile result;

  /// Whether the result holds the sums of earlier passes.
  bool accumulates;

  simd::PostOps post_ops;
  simd::Prefetch upcoming;

  /// How many rows ahead the result is to be prefetched.
  std::int64_t result_lead;
};

}  // namespace headrace::cpu
