#pragma once

#include <cstdint>

#include "cpu/gemm/microkernels/multiply.h"

// A *number format* is all that the GEMM driver does not know of a product: the types of its
// operands, how they are packed, and the micro-kernel that multiplies them. It is a class with
// these members:
//
//     // How many of a primitive's first inputs are its own: the left operand, the packed right
//     one,
//     // and any that go with them.
//     static constexpr std::size_t operand_count;
//
//     // Those, but for the left operand's rows, from where each begins for a block.
//     static Right right_of(const ConstTile* operands);
//
//     GemmBlocking blocking() const;
//
//     // What `pack_left` and `open_panel` need together, for a left operand of that extent.
//     std::int64_t scratch_bytes(Extent left) const;
//
//     // Puts rows in the form that the micro-kernel reads, which may be as they are.
//     Left pack_left(Extent extent, const LeftRows& rows, const Right&, std::byte* scratch) const;
//
//     // The memory that those steps of a panel lie in, for prefetching.
//     simd::Prefetch memory_of(const Right&, std::int64_t panel, Range depth) const;
//
//     // Readies them for so many rows.
//     Panel open_panel(const Right&, std::int64_t panel, Range depth, std::int64_t rows,
//                      std::byte* scratch) const;
//
//     // Completes the product with its operands, from that row and step of the left one on, and
//     // calls the micro-kernel. As given, its depth counts steps.
//     void multiply(const Left&, std::int64_t row, std::int64_t step, const Panel&,
//                   simd::PanelProduct& product) const;

namespace headrace::cpu {

using simd::LeftRows;
using simd::word_bytes;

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

  bool uses_matrix_unit = false;
};

}  // namespace headrace::cpu
