#include "cpu/recurrent/microkernels/row_product.h"

#include "cpu/gemm/microkernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/microkernels/row_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Two multiply-adds start in a cycle, and each takes four.
constexpr std::int64_t sum_count = 8;

template <std::int64_t panel_vectors>
void multiply_row(const float* row, std::int64_t depth, const float* panels, float* result) {
  constexpr std::int64_t width = panel_vectors * lanes;

  Vectors<sum_count> sums;
#pragma GCC unroll 8
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  for (const float* end = row + depth; row != end; ++row, panels += width) {
    const Vector factor = splat(*row);
#pragma GCC unroll 8
    for (std::int64_t index = 0; index < sum_count; ++index) {
      const float* panel = panels + index / panel_vectors * depth * width;
      sums[index] = hn::MulAdd(factor, load(panel + index % panel_vectors * lanes), sums[index]);
    }
  }

#pragma GCC unroll 8
  for (std::int64_t index = 0; index < sum_count; ++index) {
    store(sums[index], result + index * lanes);
  }
}

RowMicroKernel find_row_micro_kernel() {
  const std::int64_t panel_vectors = micro_kernel().panel_columns / lanes;
  return {sum_count / panel_vectors, panel_vectors == 4 ? multiply_row<4> : multiply_row<2>};
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_row_micro_kernel);

RowMicroKernel row_micro_kernel() {
  return HWY_DYNAMIC_DISPATCH(find_row_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
