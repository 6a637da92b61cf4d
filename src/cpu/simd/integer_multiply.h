#pragma once

#include <cstdint>

#include "cpu/tile.h"

namespace headrace::cpu::simd {

/// `result = left * panel`, for any number of rows and up to one panel's columns.
struct IntegerProduct {
  Extent extent;
  std::int64_t depth = 0;

  /// Dense rows.
  const std::int16_t* left = nullptr;

  /// For each two steps of the depth, each column's two weights side by side. Zeros fill it up to
  /// an even depth and the panel's full width.
  const std::int8_t* panel = nullptr;

  std::int32_t* result = nullptr;
  std::int64_t result_stride = 0;
};

struct IntegerMultiplier {
  std::int64_t panel_columns;
  void (*multiply)(const IntegerProduct& product);
};

/// That of the active instruction set.
const IntegerMultiplier& integer_multiplier();

}  // namespace headrace::cpu::simd
