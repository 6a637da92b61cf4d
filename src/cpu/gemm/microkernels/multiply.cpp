#include "cpu/gemm/microkernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/register_tiles-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

struct FloatProducts {
  static constexpr std::int64_t parts = 1;
  static constexpr bool has_integer_sums = false;

  static HWY_INLINE Vector weights(Vector words, std::int64_t /*part*/) { return words; }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    return accumulate(sums, factor, weights);
  }
};

const MicroKernel* find_micro_kernel() {
  static constexpr MicroKernel found = in_registers<FloatProducts>("float32");
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_micro_kernel);

const MicroKernel& micro_kernel() {
  return *HWY_DYNAMIC_DISPATCH(find_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
