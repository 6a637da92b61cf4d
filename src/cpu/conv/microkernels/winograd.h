#pragma once

#include <cstdint>

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/tiles/tile.h"

// The transforms of Winograd's F(4x4, 3x3). The outputs of a sample are cut into *squares* of 4x4
// pixels, and each sees 6x6 inputs. A vector has a lane for each channel. Strides count floats.

namespace headrace::cpu::simd {

inline constexpr std::int64_t square_side = 4;
inline constexpr std::int64_t seen_side = 6;

/// The numbers that a channel of a square, or of a filter, is transformed into.
inline constexpr std::int64_t winograd_terms = seen_side * seen_side;

/// A row for each term, in whole vectors.
struct Terms {
  float* data;
  std::int64_t stride;
};

/// Its first output pixel.
struct Square {
  std::int64_t sample;
  std::int64_t row;
  std::int64_t column;
};

/// The dense result of a convolution, and what its sums go through on their way there.
struct SquareTarget {
  float* output;
  std::int64_t filters;
  PostOps post_ops;
};

struct WinogradRoutines {
  /// Whether a panel's filters are like trained ones. The others are made by hand or pruned, and
  /// their users count on exact results: whole numbers count, and zeros hide what lies under them.
  /// The rows are dense, and of whole vectors.
  bool (*suits_filters)(Extent extent, const float* taps);

  /// From 9 dense rows of `count` weights, one for each tap, to 36. The count is in whole vectors.
  /// Both may begin at one place.
  void (*transform_filters)(const float* taps, std::int64_t count, float* terms);

  void (*transform_inputs)(const NhwcWindow& window, const Square& square, const float* input,
                           std::int64_t channels, const Terms& terms);

  /// `terms` begins with the first of `filters`. Returns false, with the square's outputs still to
  /// be computed, if the transforms would spread the rounding of large inputs to a window that
  /// does not see them, or if anything is not finite.
  bool (*transform_outputs)(const NhwcWindow& window, const Square& square, const Terms& terms,
                            Range filters, const SquareTarget& target);
};

/// Those of the active instruction set.
const WinogradRoutines& winograd_routines();

}  // namespace headrace::cpu::simd
