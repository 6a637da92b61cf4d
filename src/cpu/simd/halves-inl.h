// Casts between float32 and the floats of 16 bits.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_HALVES_INL_H
#undef HEADRACE_CPU_SIMD_HALVES_INL_H
#else
#define HEADRACE_CPU_SIMD_HALVES_INL_H
#endif

#include "cpu/simd/elements-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// Gives the bits of `FloatFormat`. Highway's own casts
/// truncate or lose infinities on some targets.
template <int fraction_bits>
class HalfFormat {
 public:
  HWY_INLINE static Vector widen(IntegerVector bits) {
    const IntegerVector size = bits & integer(sign_bit - 1);
    IntegerVector wide = hn::ShiftLeft<dropped_bits>(size) + integer(extra_bias);

    if constexpr (extra_bias != 0) {
      const Vector subnormal = hn::ConvertTo(Floats(), size) * splat(0x1p-24F);
      wide = hn::IfThenElse(size < integer(hidden_bit), bits_of(subnormal), wide);
      wide = hn::IfThenElse(size == integer(infinity_bits), bits_of(splat(infinity)), wide);
    }

    const IntegerVector sign = hn::ShiftLeft<31>(hn::ShiftRight<15>(bits));
    const IntegerVector not_a_number = bits_of(splat(std::numeric_limits<float>::quiet_NaN()));
    return hn::BitCast(Floats(),
                       hn::IfThenElse(size > integer(infinity_bits), not_a_number, wide | sign));
  }

  HWY_INLINE static IntegerVector narrow(Vector x) {
    const IntegerVector size = bits_of(hn::Abs(x));

    // Just under half of the last place, and one more for an odd number, rounds ties to even.
    const IntegerVector nudge =
        integer((1 << (dropped_bits - 1)) - 1) + (hn::ShiftRight<dropped_bits>(size) & integer(1));
    IntegerVector bits = hn::Min(hn::ShiftRight<dropped_bits>(size - integer(extra_bias) + nudge),
                                 integer(infinity_bits));

    if constexpr (extra_bias != 0) {
      // The last place of one half is that of a subnormal result, so the sum rounds.
      const IntegerVector subnormal = bits_of(hn::Abs(x) + splat(0.5F)) - bits_of(splat(0.5F));
      bits = hn::IfThenElse(size < bits_of(splat(0x1p-14F)), subnormal, bits);
    }

    bits = hn::IfThenElse(size > bits_of(splat(infinity)), integer(infinity_bits + hidden_bit / 2),
                          bits);
    return bits | (hn::ShiftRight<16>(bits_of(x)) & integer(sign_bit));
  }

 private:
  static constexpr int dropped_bits = 23 - fraction_bits;
  static constexpr std::int32_t sign_bit = 1 << 15;
  static constexpr std::int32_t hidden_bit = 1 << fraction_bits;
  static constexpr std::int32_t infinity_bits = sign_bit - hidden_bit;

  /// What float32's exponent has more, in its place. Only float16 has any.
  static constexpr std::int32_t extra_bias = (128 - (1 << (14 - fraction_bits))) << 23;

  HWY_INLINE static IntegerVector integer(std::int32_t value) { return hn::Set(Integers(), value); }

  HWY_INLINE static IntegerVector bits_of(Vector x) { return hn::BitCast(Integers(), x); }
};

// These two are quicker, but keep a NaN's sign and payload.

HWY_INLINE Vector load_float16(const std::uint16_t* source) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  const hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(Floats(),
                       hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(source)));
#else
  return HalfFormat<10>::widen(load_elements(source));
#endif
}

HWY_INLINE Vector load_bfloat16(const std::uint16_t* source) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(load_elements(source)));
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
