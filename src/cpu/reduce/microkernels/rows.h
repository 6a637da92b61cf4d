#pragma once

#include <cstdint>

#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// Past this length, a softmax of rows is as fast as one of columns with its two transposes.
inline constexpr std::int64_t longest_softmax_column = 32;

/// These work on several dense rows. The output may be the input.
struct RowRoutines {
  using Routine = void (*)(Extent extent, const ConstTile& input, const Tile& output);

  /// The two add in different orders.
  struct Softmax {
    Routine of_rows;
    Routine of_columns;
  };

  Softmax softmax;
  Softmax log_softmax;

  /// A softmax in place that stops before the division, and gives the reciprocal of each sum.
  /// That of a row whose softmax is NaN is not finite: NaN, or infinity where Highway takes the
  /// lowest finite number for the largest of negative infinities.
  ///
  /// It takes only some columns, which begin at a multiple of 64 and end at one or with the rows.
  /// A sum has the bits that it would have with zeros in the others. It returns the lowest peak.
  ///
  /// Unless `sinks` is null, it has one more score for each row, which counts only in the sum.
  float (*softmax_numerators)(std::int64_t rows, Range columns, const Tile& scores,
                              const float* sinks, float* reciprocals);

  /// The largest Euclidean length, for any strides. It is not finite if any element is not.
  float (*longest_row)(Extent extent, const ConstTile& rows);

  bool (*are_finite)(Extent extent, const ConstTile& rows);

  void (*normalize)(Extent extent, const ConstTile& input, const Tile& output, float epsilon,
                    bool centered);
};

/// Those of the active instruction set.
const RowRoutines& row_routines();

}  // namespace headrace::cpu::simd
