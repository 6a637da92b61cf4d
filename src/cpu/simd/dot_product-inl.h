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
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)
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
    // The assembler knows `sdot` only from Armv8.2 on, and a directive for that would change the
    // architecture of the whole file. So it is encoded here, from its registers' numbers.
    asm volatile(
        ".irp "
        "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".set .Lnumber_of_v\\n, \\n\n"
        ".endr\n"
        ".inst 0x4e809400 + (.Lnumber_of_%2 << 16) + (.Lnumber_of_%1 << 5) + .Lnumber_of_%0"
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
