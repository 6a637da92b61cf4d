#pragma once

#include <cstdint>
#include <span>

namespace headrace::cpu::simd {

/// Both are [taps, outputs].
struct TapTables {
  std::int64_t taps;
  std::int64_t outputs;
  const std::int32_t* indices;
  const float* weights;
};

/// The loops of resizing, along one row.
struct TapRoutines {
  /// `target[i] += weight * source[i]`.
  void (*multiply_add)(std::int64_t count, float weight, const float* source, float* target);

  /// The same where the target has room for whole vectors, since a store of part of one is slow,
  /// and so is a load that follows it. Unless `continues`, the target counts as zeros.
  void (*multiply_add_padded)(std::int64_t count, float weight, const float* source, float* target,
                              bool continues);

  /// `target[i]` is the sum over taps of `weights[tap][i] * source[indices[tap][i]]`. All three
  /// give the same bits.
  void (*interpolate)(TapTables tables, const float* source, float* target);

  /// Where each of a tap's indices is the one before it or one more. It reads up to a vector past
  /// the source.
  void (*interpolate_neighbours)(TapTables tables, const float* source, float* target);

  /// Where each element of the source and the target is a pixel of that many floats.
  void (*interpolate_pixels)(TapTables tables, std::int64_t channels, const float* source,
                             float* target);

  /// `target[i] = source[indices[i]]` for elements of four bytes, where each index is the one
  /// before it or one more. The target is so many copies of that row.
  void (*repeat)(std::span<const std::int32_t> indices, std::int64_t copies, const float* source,
                 float* target);
};

/// Those of the active instruction set.
const TapRoutines& tap_routines();

}  // namespace headrace::cpu::simd
