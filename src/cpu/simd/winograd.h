#pragma once

#include <cstdint>

#include "cpu/plane_strides.h"
#include "cpu/simd/finish.h"
#include "primitives/window.h"

// The transforms of Winograd's F(4x4, 3x3). The outputs of a plane are cut into *squares* of 4x4,
// numbered in row-major order, and each sees 6x6 inputs. A vector has a lane for each of several
// neighbouring squares. Strides count floats.

namespace headrace::cpu::simd {

inline constexpr std::int64_t square_side = 4;
inline constexpr std::int64_t seen_side = 6;

/// The numbers that a square, or a channel of a filter, is transformed into.
inline constexpr std::int64_t winograd_terms = seen_side * seen_side;

/// The most vectors of squares that are transformed at once.
inline constexpr std::int64_t most_square_vectors = 4;

/// Where transformed values lie: `[term][plane][square]`, with the squares in whole vectors.
struct Terms {
  float* data;
  std::int64_t term_stride;
  std::int64_t plane_stride;
};

struct Squares {
  WindowAxis height;
  WindowAxis width;
  PlaneStrides strides;
  Range range;
};

/// Computes an output of a filter as the plain sum of products.
struct PlainSum {
  float (*function)(const void* context, std::int64_t filter, std::int64_t row,
                    std::int64_t column);
  const void* context;
};

struct WinogradRoutines {
  /// Of one filter, from [channels, 3, 3] to [term][channel].
  void (*transform_filter)(const float* weights, std::int64_t channels, float* terms,
                           std::int64_t term_stride);

  void (*transform_inputs)(const Squares& squares, const float* input, std::int64_t channels,
                           const Terms& terms);

  /// `terms` begins with the first of `filters`, but `output` and the steps' operands with filter
  /// 0. The transforms turn an infinity into NaN and spread it over a square, so each result that
  /// is not finite is replaced by the plain sum.
  void (*transform_outputs)(const Squares& squares, const Terms& terms, Range filters,
                            const PlainSum& plain_sum, Finish finish, float* output);
};

/// Those of the active instruction set.
const WinogradRoutines& winograd_routines();

}  // namespace headrace::cpu::simd
