#pragma once

#include <cstdint>
#include <span>

#include "cpu/simd/finish.h"
#include "cpu/tile.h"
#include "primitives/pointwise.h"

// The loops that are compiled once for each instruction set. Each function here returns those of
// the active one; a kernel asks when it is prepared, and keeps the answer.

namespace headrace::cpu::simd {

/// Memory to bring into the second-level cache while computing.
struct Prefetch {
  const std::byte* start = nullptr;
  std::int64_t bytes = 0;
};

/// `result = left * panel`, for any number of rows and one panel's columns. Strides count floats.
struct PanelProduct {
  Extent extent;
  std::int64_t depth = 0;

  const float* left = nullptr;
  std::int64_t left_stride = 0;

  /// `depth` dense rows, each of the columns rounded up to whole vectors.
  const float* panel = nullptr;

  float* result = nullptr;
  std::int64_t result_stride = 0;

  /// Added to the product in turn. Their rows are dense, and one may be the result itself.
  std::span<const ConstTile> addends;

  /// Follows the addends.
  Finish finish;

  Prefetch upcoming;

  /// Whether the rows of the result and of the steps' operands lie too far apart for the processor
  /// to foresee them. Each tile then asks for its own while it makes its sums.
  bool has_far_result = false;
};

struct Multiplier {
  std::int64_t lanes;

  /// The part of the result that is held in registers. That of a narrower panel is taller.
  std::int64_t tile_rows;
  std::int64_t panel_columns;

  /// Each element is one chain of multiply-adds along the depth, wherever it lies.
  void (*multiply)(const PanelProduct& product);
};

const Multiplier& multiplier();

/// These work on each of several dense rows. The output may be the input.
struct RowRoutines {
  void (*softmax)(Extent extent, const ConstTile& input, const Tile& output);
  void (*log_softmax)(Extent extent, const ConstTile& input, const Tile& output);

  /// A softmax in place that stops before the division, and gives the reciprocal of each sum.
  /// That of a row whose softmax is NaN is not finite: NaN, or infinity where Highway takes the
  /// lowest finite number for the largest of negative infinities.
  void (*softmax_numerators)(Extent extent, const Tile& rows, float* reciprocals);

  void (*normalize)(Extent extent, const ConstTile& input, const Tile& output, float epsilon,
                    bool centered);
};

const RowRoutines& row_routines();

}  // namespace headrace::cpu::simd
