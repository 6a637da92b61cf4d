#include "cpu/gemm/microkernels/subnormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/subnormals.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

void flush_columns(Extent extent, const Tile& weights) {
  const Vector least_normal = splat(std::numeric_limits<float>::min());

  for (std::int64_t column = 0; column < extent.columns; column += lanes) {
    Vector subnormal_bits = splat(0);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const Vector size = hn::Abs(load(weights.row<float>(row) + column));
      subnormal_bits = hn::Or(subnormal_bits, hn::IfThenElseZero(size < least_normal, size));
    }
    if (hn::AllTrue(Floats(), subnormal_bits == splat(0))) {
      continue;
    }

    Vector largest = splat(0);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      largest = hn::Max(largest, hn::Abs(load(weights.row<float>(row) + column)));
    }

    const Vector least_kept = hn::IfThenElseZero(largest > splat(0x1p-102F), least_normal);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      float* place = weights.row<float>(row) + column;
      const Vector weight = load(place);
      store(hn::IfThenZeroElse(hn::Abs(weight) < least_kept, weight), place);
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(flush_columns);

void flush_negligible_weights(Extent extent, const Tile& weights) {
  HWY_DYNAMIC_DISPATCH(flush_columns)(extent, weights);
}

}  // namespace headrace::cpu::simd
#endif
