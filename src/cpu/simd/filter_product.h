#pragma once

#include <cstdint>

#include "cpu/simd/finish.h"

namespace headrace::cpu::simd {

/// Filters times one panel of positions, into a plane for each filter. Strides count floats, and
/// the weights, the planes and the steps' operands all begin with filter 0.
struct FilterProduct {
  Range filters;
  Range positions;
  std::int64_t depth = 0;

  const float* weights = nullptr;
  std::int64_t weight_stride = 0;

  /// `depth` rows, each of the positions rounded up to whole vectors.
  float* panel = nullptr;
  std::int64_t panel_stride = 0;

  /// Unless null, the rows that the panel is yet to be filled with. The first filters read them
  /// where they lie and copy them on the way, and what follows each is prefetched for the next
  /// panel.
  const float* source = nullptr;
  std::int64_t source_stride = 0;

  /// Unless null, the `depth` terms of one more position. It is summed along the depth, and is not
  /// taken through the steps.
  const float* lone_column = nullptr;

  float* planes = nullptr;
  std::int64_t plane_stride = 0;

  /// Whether the product is added to what the planes hold.
  bool accumulates = false;
  Finish finish;

  /// Whether to prefetch the weights, which costs a few percent if they are near already.
  bool has_cold_weights = false;
};

struct FilterMultiplier {
  std::int64_t lanes;

  /// The most in a panel's row.
  std::int64_t vectors;

  /// Each element of a panel is one chain of multiply-adds along the depth, wherever it lies.
  void (*multiply)(const FilterProduct& product);
};

/// That of the active instruction set.
const FilterMultiplier& filter_multiplier();

}  // namespace headrace::cpu::simd
