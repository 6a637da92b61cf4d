// The pointwise functions on float32 vectors. docs/cpu.md gives their accuracy.
//
// Each polynomial is a minimax fit on the interval named beside it, lowest power first.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_MATH_INL_H
#undef HEADRACE_CPU_SIMD_MATH_INL_H
#else
#define HEADRACE_CPU_SIMD_MATH_INL_H
#endif

#include <array>
#include <cmath>
#include <numbers>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

inline constexpr float log2_e = std::numbers::log2e_v<float>;

/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F;
inline constexpr float ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

template <class... Higher>
HWY_INLINE Vector polynomial(Vector x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(lowest));
  }
}

/// A float of this size has no fraction, so adding it rounds a number between -2^22 and 2^22.
inline constexpr float rounding_offset = 0x1.8p23F;

/// The whole number nearest to `x * factor`, which lies in that range.
HWY_INLINE Vector nearest_whole(Vector x, float factor) {
  return hn::MulAdd(x, splat(factor), splat(rounding_offset)) - splat(rounding_offset);
}

/// For a whole `n` from -126 to 127.
HWY_INLINE Vector power_of_two(Vector n) {
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<23>(hn::BitCast(Integers(), n + splat(0x1p23F + 127))));
}

/// `2^x` for `x <= 0` or NaN. Results below 2^-126 are zero: subnormal numbers would cost the
/// processor a hundred cycles each, here and wherever they go next. So it is only for a term that
/// is added to a far larger one.
HWY_INLINE Vector decay(Vector x) {
  const auto on_unit_interval = [](Vector fraction) HWY_ATTR {
    return polynomial(fraction, 1.0F, 0.693151295F, 0.240164444F, 0.0557999127F, 0.00901702885F,
                      0.00186713075F);
  };

#if HWY_TARGET == HWY_AVX3
  // Highway lacks these two instructions, which do the work of six.
  const Vector fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const __mmask16 kept = _mm512_cmp_ps_mask(x.raw, splat(-126).raw, _CMP_NLT_UQ);
  return Vector{_mm512_maskz_scalef_ps(kept, on_unit_interval(fraction).raw, x.raw)};
#else
  const Vector whole = hn::Floor(x);
  return hn::IfThenZeroElse(x < splat(-126), on_unit_interval(x - whole) * power_of_two(whole));
#endif
}

/// The same with subnormal results, for a number that the model sees.
HWY_INLINE Vector gradual_decay(Vector x) {
  const auto is_subnormal = hn::And(x<splat(-126), x> splat(-151));
  if (HWY_LIKELY(hn::AllFalse(Floats(), is_subnormal))) {
    return decay(x);
  }
  return decay(x + hn::IfThenElseZero(is_subnormal, splat(32))) *
         hn::IfThenElse(is_subnormal, splat(0x1p-32F), splat(1));
}

/// `(e^x / 2^n)^sign`, where `n` is the whole number nearest to `x / ln 2`.
template <int sign>
HWY_INLINE Vector growth_beyond(Vector x, Vector n) {
  const Vector rest = hn::NegMulAdd(n, splat(ln2_low), hn::NegMulAdd(n, splat(ln2_high), x));

  // On [-ln 2 / 2, ln 2 / 2].
  return polynomial(rest, 1.0F, sign * 1.0F, 0.49999994F, sign * 0.166665196F, 0.0416683815F,
                    sign * 0.00836874824F, 0.00138152228F);
}

/// `e^x` for `x <= 89` or NaN.
HWY_INLINE Vector bounded_exponential(Vector x) {
  const Vector n = nearest_whole(x, log2_e);
  const Vector growth = growth_beyond<1>(x, n);

  // Below this the result is zero, and the steps above may have made nonsense.
  const Vector least = splat(-104);

#if HWY_TARGET == HWY_AVX3
  const __mmask16 kept = _mm512_cmp_ps_mask(x.raw, least.raw, _CMP_NLT_UQ);
  return Vector{_mm512_maskz_scalef_ps(kept, growth.raw, n.raw)};
#else
  // 2^n itself may be out of range when the result is not.
  const Vector half = nearest_whole(n, 0.5F);
  const Vector partly_scaled = hn::IfThenZeroElse(x < least, growth) * power_of_two(half);
  return hn::IfThenZeroElse(x < least, partly_scaled * power_of_two(n - half));
#endif
}

HWY_INLINE Vector exponential(Vector x) {
  // Past this the result is infinity. A comparison, unlike `Min`, keeps NaN.
  return bounded_exponential(hn::IfThenElse(x > splat(89), splat(89), x));
}

HWY_INLINE Vector logarithm(Vector x) {
  const auto is_subnormal = x < splat(std::numeric_limits<float>::min());
  const auto bits =
      hn::BitCast(Integers(), hn::Abs(hn::IfThenElse(is_subnormal, x * splat(0x1p23F), x)));

  // x = 2^exponent * (1 + rest), with 1 + rest between sqrt(1/2) and sqrt(2).
  const auto sqrt_half = hn::BitCast(Integers(), splat(std::numbers::sqrt2_v<float> / 2));
  const auto shift = hn::ShiftRight<23>(bits - sqrt_half);
  const Vector rest = hn::BitCast(Floats(), bits - hn::ShiftLeft<23>(shift)) - splat(1);
  const Vector exponent =
      hn::ConvertTo(Floats(), shift) - hn::IfThenElseZero(is_subnormal, splat(23));

  const Vector curve = polynomial(rest, -0.499999911F, 0.333339512F, -0.250017554F, 0.199620724F,
                                  -0.16570507F, 0.149179757F, -0.143075287F, 0.0873484612F);
  const Vector small_terms = hn::MulAdd(curve, rest * rest, exponent * splat(ln2_low)) + rest;
  Vector result = hn::MulAdd(exponent, splat(ln2_high), small_terms);

  result = hn::IfThenElse(x == splat(0), splat(-infinity), result);
  result = hn::IfThenElse(x < splat(0), splat(std::numeric_limits<float>::quiet_NaN()), result);
  return hn::IfThenElse(x < splat(infinity), result, x);
}

HWY_INLINE Vector exponential_minus_one(Vector x) {
  // Taylor's series on [-ln 2, ln 2], where the difference below would cancel.
  const Vector slope = polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                  1.0F / 5040, 1.0F / 40320, 1.0F / 362880);
  return hn::IfThenElse(hn::Abs(x) < splat(ln2_high), x * slope, exponential(x) - splat(1));
}

HWY_INLINE Vector logarithm_of_one_plus(Vector x) {
  // What the sum loses to rounding is put back along the logarithm's tangent.
  const Vector sum = x + splat(1);
  const Vector lost = x - (sum - splat(1));
  const auto is_ordinary = hn::And(sum > splat(0), sum < splat(infinity));
  const Vector result = logarithm(sum) + hn::IfThenElseZero(is_ordinary, lost / sum);
  return hn::IfThenElse(sum == splat(1), x, result);
}

/// Doubles keep the digits that are left when a multiple of pi comes off.
template <bool is_cosine>
HWY_INLINE Vector wave(Vector x) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  const auto number = [&](double value) HWY_ATTR { return hn::Set(doubles, value); };

  // Pi in two parts. The first is so short that its product with `turns` is exact.
  constexpr double pi_high = 0x1.921fb544p1;
  constexpr double pi_low = 0x1.0b4611a626331p-33;
  constexpr float largest_angle = 0x1p20F;

  std::array<float, lanes> angles;
  std::array<float, lanes> results;
  store(x, angles.data());

  for (std::size_t first = 0; first < lanes; first += hn::MaxLanes(doubles)) {
    const auto angle = hn::PromoteTo(doubles, hn::LoadU(floats, &angles[first]));

    // The last bit of `rounded` says whether the whole number in it is odd.
    const auto phase = number(is_cosine ? 0.5 : 0);
    const auto rounded = hn::MulAdd(angle, number(std::numbers::inv_pi), phase) + number(0x1.8p52);
    const auto turns = rounded - number(0x1.8p52) - phase;
    const auto rest =
        hn::NegMulAdd(turns, number(pi_low), hn::NegMulAdd(turns, number(pi_high), angle));

    // Taylor's series on [-pi / 2, pi / 2].
    auto slope = number(1.0 / 6227020800);
    for (const double divisor : {-39916800.0, 362880.0, -5040.0, 120.0, -6.0, 1.0}) {
      slope = hn::MulAdd(slope, rest * rest, number(1 / divisor));
    }

    const hn::RebindToUnsigned<decltype(doubles)> words;
    const auto sign = hn::BitCast(doubles, hn::ShiftLeft<63>(hn::BitCast(words, rounded)));
    hn::StoreU(hn::DemoteTo(floats, hn::Xor(rest * slope, sign)), floats, &results[first]);
  }

  if (HWY_UNLIKELY(!hn::AllTrue(Floats(), hn::Abs(x) < splat(largest_angle)))) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      if (!(std::abs(angles[lane]) < largest_angle)) {
        results[lane] = is_cosine ? std::cos(angles[lane]) : std::sin(angles[lane]);
      }
    }
  }
  return load(results.data());
}

HWY_INLINE Vector sine(Vector x) {
  return wave<false>(x);
}

HWY_INLINE Vector cosine(Vector x) {
  return wave<true>(x);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = x * x;

  // On [0, 0.55], where the quotient below would cancel.
  const Vector curve =
      polynomial(square, -0.333329588F, 0.133209422F, -0.0526841432F, 0.0164587572F);
  const Vector near_zero = hn::MulAdd(curve * square, size, size);

  const Vector ratio = decay(size * splat(-2 * log2_e));
  const Vector far = (splat(1) - ratio) / (splat(1) + ratio);
  return hn::CopySign(hn::IfThenElse(size < splat(0.55F), near_zero, far), x);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);

  // On [0, 0.9].
  const Vector curve = polynomial(x * x, 0.128379151F, -0.376125336F, 0.112822302F, -0.0267819576F,
                                  0.00501622912F, -0.00061112945F);
  const Vector near_zero = hn::MulAdd(curve, size, size);

  // log2(erfc) on [0.9, 4]. Beyond that, erf rounds to 1.
  const Vector limited = hn::IfThenElse(size > splat(4), splat(4), size);
  const Vector far =
      splat(1) - decay(polynomial(limited, -0.00025606979F, -1.62699866F, -0.91908294F,
                                  -0.150094181F, 0.0321390443F, -0.00440831017F, 0.000284473121F));
  return hn::CopySign(hn::IfThenElse(size < splat(0.9F), near_zero, far), x);
}

HWY_INLINE Vector sigmoid(Vector x) {
  // The last bits of `rounded` are the exponent field of 2^n, which is near e^-x.
  const Vector offset = splat(rounding_offset + 127);
  const Vector rounded = hn::MulAdd(x, splat(-log2_e), offset);
  const Vector power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), rounded)));
  const Vector growth = growth_beyond<-1>(x, offset - rounded);
  const Vector result = splat(1) / hn::MulAdd(growth, power, splat(1));

  // Further out that field overflows, and the result is 1 or e^x.
  const auto is_ordinary = hn::Abs(x) < splat(87);
  if (HWY_LIKELY(hn::AllTrue(Floats(), is_ordinary))) {
    return result;
  }
  return hn::IfThenElse(is_ordinary, result,
                        bounded_exponential(hn::IfThenZeroElse(x > splat(0), x)));
}

HWY_INLINE Vector silu(Vector x) {
  return sigmoid(x) * x;
}

HWY_INLINE Vector gelu(Vector x) {
  // log2 of the normal distribution's tail on [0, 13.2]. Beyond that it stays below -126.
  const Vector tail =
      decay(polynomial(hn::Abs(x), -1.0F, -1.15112579F, -0.459005684F, -0.053129144F,
                       0.00794374291F, -0.000752734719F, 3.73431612e-05F, -7.03400815e-07F));
  return x * hn::IfThenElse(x > splat(0), splat(1) - tail, tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  constexpr float slope = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  const Vector odds = decay(hn::Abs(x) * polynomial(x * x, slope, slope * 0.044715F));
  return x * (hn::IfThenElse(x < splat(0), odds, splat(1)) / (splat(1) + odds));
}

// clang-format off
HWY_INLINE Vector negate(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector absolute(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector reciprocal(Vector x) { return splat(1) / x; }
HWY_INLINE Vector square_root(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(x < splat(0), x); }

HWY_INLINE Vector add(Vector x, Vector y) { return x + y; }
HWY_INLINE Vector subtract(Vector x, Vector y) { return x - y; }
HWY_INLINE Vector multiply(Vector x, Vector y) { return x * y; }
HWY_INLINE Vector divide(Vector x, Vector y) { return x / y; }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// These instructions give their second operand for a tie or a NaN.
template <class V> HWY_INLINE V minimum(V x, V y) { return hn::IfThenElse(hn::IsNaN(y), y, hn::Min(y, x)); }
template <class V> HWY_INLINE V maximum(V x, V y) { return hn::IfThenElse(hn::IsNaN(y), y, hn::Max(y, x)); }
#else
template <class V> HWY_INLINE V minimum(V x, V y) { return hn::IfThenElse(hn::Or(y < x, hn::IsNaN(y)), y, x); }
template <class V> HWY_INLINE V maximum(V x, V y) { return hn::IfThenElse(hn::Or(y > x, hn::IsNaN(y)), y, x); }
#endif

// Highway's baseline target loses the sign of a zero.
HWY_INLINE Vector floor(Vector x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE Vector ceil(Vector x) { return hn::CopySign(hn::Ceil(x), x); }

// clang-format on

HWY_INLINE Vector round(Vector x) {
#if HWY_TARGET != HWY_SCALAR
  return hn::Round(x);
#else
  // Highway's own is wrong just below one half here.
  const Vector size = hn::Abs(x);
  const Vector no_fraction = splat(0x1p23F);
  return hn::IfThenElse(size < no_fraction, hn::CopySign(size + no_fraction - no_fraction, x), x);
#endif
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
