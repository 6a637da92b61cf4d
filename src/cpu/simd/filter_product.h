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
  const float* panel = nullptr;
  std::int64_t panel_stride = 0;

  float* planes = nullptr;
  std::int64_t plane_size = 0;

  /// Whether the product is added to what the planes hold.
  bool accumulates = false;
  Finish finish;

  /// Unless null, `depth` rows of a full panel's width to prefetch while computing.
  const float* upcoming = nullptr;
  std::int64_t upcoming_stride = 0;
};

struct FilterMultiplier {
  std::int64_t lanes;

  /// The most in a panel's row.
  std::int64_t vectors;

  /// Each element is one chain of multiply-adds along the depth, wherever it lies.
  void (*multiply)(const FilterProduct& product);
};

/// That of the active instruction set.
const FilterMultiplier& filter_multiplier();

}  // namespace headrace::cpu::simd
