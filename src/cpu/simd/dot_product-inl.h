// The instruction that adds four products of bytes to each lane. It is in assembly, since the
// intrinsics would need targets of their own.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_DOT_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_DOT_PRODUCT_INL_H
#undef HEADRACE_CPU_SIMD_DOT_PRODUCT_INL_H
#else
#define HEADRACE_CPU_SIMD_DOT_PRODUCT_INL_H
#endif

#include "cpu/simd/vector-inl.h"
#include "platform/cpu_features.h"

// Whether the target has a `DotProduct`. The processor may still lack it.
#undef HEADRACE_HAS_DOT_PRODUCT
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || \
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#define HEADRACE_HAS_DOT_PRODUCT 1
#else
#define HEADRACE_HAS_DOT_PRODUCT 0
#endif

#if HEADRACE_HAS_DOT_PRODUCT

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// VNNI's `vpdpbusd` or Arm's `sdot`, on words that are held as floats. The weights are signed.
struct DotProduct {
  static constexpr bool takes_signed_rows = HWY_ARCH_ARM_A64;
  static constexpr bool is_one_instruction = true;

  static bool is_available() {
    if (HWY_ARCH_ARM_A64) {
      return extensions().arm_dot_product;
    }
    return HWY_TARGET == HWY_AVX3 ? extensions().avx512_vnni : extensions().avx_vnni;
  }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    auto raw = sums.raw;
#if HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(factor.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(factor.raw), "x"(weights.raw));
#else
    asm volatile(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                 : "+w"(raw)
                 : "w"(factor.raw), "w"(weights.raw));
#endif
    return Vector{raw};
  }
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif

#endif
