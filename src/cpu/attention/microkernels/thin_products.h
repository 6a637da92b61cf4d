#pragma once

#include <cstdint>

#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// `result = left * right`, for so few rows that packing the right operand would cost more than the
/// product. Strides count floats.
struct ThinProduct {
  Extent extent;
  std::int64_t depth = 0;

  const float* left = nullptr;
  std::int64_t left_stride = 0;

  /// The stride is that of the axis which is not dense.
  const float* right = nullptr;
  std::int64_t right_stride = 0;

  float* result = nullptr;
  std::int64_t result_stride = 0;
};

/// Both read the right operand where it lies, and give the very bits of `Multiplier::multiply`.
struct ThinMultiplier {
  void (*by_dense_rows)(const ThinProduct& product);
  void (*by_dense_columns)(const ThinProduct& product);
};

/// That of the active instruction set.
const ThinMultiplier& thin_multiplier();

}  // namespace headrace::cpu::simd
