#pragma once

#include <cstdint>
#include <optional>

#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/pointwise/tile_program.h"
#include "primitives/ragged.h"

namespace headrace::cpu {

/// Some of the rows of one head. These count its queries, and then those of each next member of its
/// group of heads.
struct QueryBlock {
  Range rows;

  /// The head's first, among the rows of the whole result.
  std::int64_t first_row = 0;

  /// For ragged rows, where only this sample's live tokens count, of the `tokens` that a member of
  /// the group has room for. Else it is null.
  const RaggedSample* sample = nullptr;
  std::int64_t tokens = 0;

  /// Calls `visit(done, member_row, queries)` for each member's part of the block: how many of the
  /// block's rows precede it, the member's first row in the whole result, and its own queries.
  /// Without ragged rows the members follow each other with no gaps, and pass as one.
  template <class Visitor>
  void for_each_member(const Visitor& visit) const {
    if (sample == nullptr) {
      visit(0, first_row, rows);
      return;
    }

    const std::int64_t live = sample->rows.count;
    for (std::int64_t row = rows.first; row < rows.end();) {
      const Range queries{row % live, std::min(live - row % live, rows.end() - row)};
      visit(row - rows.first, first_row + row / live * tokens, queries);
      row += queries.count;
    }
  }
};

/// What attention does to its scores before their softmax, such as masking them.
///
/// It also finds the keys that it *hides*, knowing nothing of masks. Most programs are monotonic in
/// the score, so running one on two extreme scores bounds what it makes of any between them.
class ScoreProgram {
 public:
  /// Keys are skipped in tiles of this many, at fixed positions. It is a multiple of every panel's
  /// width and of the vectors that a softmax adds at once, so the other keys' sums keep their
  /// order.
  static constexpr std::int64_t tile_keys = 64;

  /// A key is hidden if any score up to `largest_score` in size becomes `hidden_score` or less.
  /// These let the -10,000 of BERT and GPT-2 count as a mask.
  static constexpr float largest_score = 4096;
  static constexpr float hidden_score = -5000;

  /// In a row with a score this high, a hidden key's weight is under 2^-126, and so exactly zero.
  static constexpr float least_peak = hidden_score + 100;

  /// `shape` is that of the scores: the batch axes, the queries and the keys.
  ScoreProgram(const PointwiseProgram& program, std::span<const Layout* const> operands,
               const Shape& shape);

  /// Works in place on those columns of the block's scores. With ragged rows it may overwrite the
  /// columns after them, up to the capacity.
  void apply(const QueryBlock& block, Range keys, TileProgram::Addresses operands,
             const Tile& scores) const;

  /// What does the same in the product's registers, if the program only adds a matrix to the block.
  std::optional<simd::PostOp> as_post_op(const QueryBlock& block,
                                         TileProgram::Addresses operands) const;

  bool can_hide_keys() const { return trend_ != Trend::unknown; }

  /// Two heads of one sample hide the same keys if these agree at their first rows.
  LoopNest::Offsets operand_offsets(std::int64_t row) const { return program_.offsets_at(row); }

  /// What counts as hiding a key: making its score low, or replacing even NaN by negative infinity.
  enum class Hiding : std::uint8_t { lowers, replaces };

  /// All `keys` but the tiles at either end that are hidden from the whole block. It overwrites
  /// `scores`.
  Range visible_keys(const QueryBlock& block, std::int64_t keys, Hiding hiding,
                     TileProgram::Addresses operands, const Tile& scores) const;

 private:
  /// How the result follows the score, whatever the operands hold.
  enum class Trend : std::uint8_t { rising, monotonic, unknown };

  static Trend trend_of(const PointwiseProgram& program);

  bool hides(const QueryBlock& block, Range keys, Hiding hiding, TileProgram::Addresses operands,
             const Tile& scores) const;

  TileProgram program_;
  Trend trend_;
  std::int64_t queries_;

  /// If it only adds an operand with dense rows: the floats from one query's to the next.
  std::optional<std::int64_t> bias_stride_;
};

}  // namespace headrace::cpu
