#pragma once

#include <cstdint>
#include <span>

#include "base/range.h"

namespace headrace::cpu::simd {

inline constexpr std::int64_t most_planar_filters = 4;

/// A few filters times vectors of neighbouring pixels, each channel of which is a plane.
struct PlanarProduct {
  const float* planes;

  /// To each vector's first pixel, and from there to what each step of the depth sees.
  std::span<const std::int32_t> vectors;
  std::span<const std::int32_t> steps;

  /// A row of neighbouring filters for each step.
  const float* weights;
  std::int64_t weight_stride;
  std::int64_t filters;

  /// The steps that are summed by themselves, before they are added to the earlier ones.
  std::int64_t pass_depth;

  /// For each filter. It may be null.
  const float* bias;

  /// A row of all vectors for each filter.
  float* result;
  std::int64_t result_stride;
};

using PlanarRoutine = void (*)(const PlanarProduct& product);

PlanarRoutine planar_routine();

}  // namespace headrace::cpu::simd
