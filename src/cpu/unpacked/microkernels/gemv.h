#pragma once

#include <cstdint>

#include "cpu/tiles/tile.h"
#include "headrace/data_type.h"

namespace headrace::cpu::simd {

/// `result = left * right`, for so few rows that packing the right operand would cost more than the
/// product. Strides count elements.
struct Gemv {
  Extent extent;
  std::int64_t depth = 0;

  const float* left = nullptr;
  std::int64_t left_stride = 0;

  /// The stride is that of the axis which is not dense.
  const std::byte* right = nullptr;
  std::int64_t right_stride = 0;

  float* result = nullptr;
  std::int64_t result_stride = 0;

  /// Whether the product is added to what the result holds.
  bool accumulates = false;

  /// For prefetching: how many dense lines, rows or columns, there are from `right` on, and what is
  /// read after those.
  std::int64_t lines = 0;
  const std::byte* next = nullptr;
};

/// Both read the right operand where it lies, and give the very bits of `MicroKernel::multiply`.
struct GemvMicroKernel {
  void (*by_dense_rows)(const Gemv& product);
  void (*by_dense_columns)(const Gemv& product);
};

/// That of the active instruction set, for a right operand of float32 or float16.
const GemvMicroKernel& gemv_micro_kernel(DataType right);

}  // namespace headrace::cpu::simd
