// The inverse trigonometric functions on float32 vectors, in the manner of `cpu/simd/math-inl.h`.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_POINTWISE_ARCS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_POINTWISE_ARCS_INL_H
#undef HEADRACE_CPU_POINTWISE_ARCS_INL_H
#else
#define HEADRACE_CPU_POINTWISE_ARCS_INL_H
#endif

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

inline constexpr float right_angle = std::numbers::pi_v<float> / 2;

HWY_INLINE Vector inverse_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const auto is_steep = size > splat(1);
  const Vector slope = hn::IfThenElse(is_steep, reciprocal(size), size);
  const Vector square = slope * slope;

  // On [0, 1].
  const Vector curve = polynomial(square, -0.333331525F, 0.199937731F, -0.142110556F, 0.106660038F,
                                  -0.0755221248F, 0.0432118326F, -0.0163679104F, 0.00292068766F);
  const Vector angle = hn::MulAdd(curve * square, slope, slope);
  return hn::CopySign(hn::IfThenElse(is_steep, splat(right_angle) - angle, angle), x);
}

/// The inverse sine of a size up to one half. Of a larger size, half the inverse cosine.
HWY_INLINE Vector short_arc(Vector size) {
  const auto is_small = size < splat(0.5F);
  const Vector square =
      hn::IfThenElse(is_small, size * size, hn::NegMulAdd(size, splat(0.5F), splat(0.5F)));
  const Vector sine = hn::IfThenElse(is_small, size, hn::Sqrt(square));

  // On [0, 0.5].
  const Vector curve =
      polynomial(square, 0.166667536F, 0.0749524161F, 0.0454770997F, 0.0241475888F, 0.0422185883F);
  return hn::MulAdd(curve * square, sine, sine);
}

HWY_INLINE Vector inverse_sine(Vector x) {
  const Vector arc = short_arc(hn::Abs(x));
  const Vector far = hn::NegMulAdd(splat(2), arc, splat(right_angle));
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) < splat(0.5F), arc, far), x);
}

HWY_INLINE Vector inverse_cosine(Vector x) {
  const Vector arc = hn::CopySign(short_arc(hn::Abs(x)), x);
  const Vector far =
      hn::MulAdd(splat(2), arc, hn::IfThenElseZero(x < splat(0), splat(2 * right_angle)));
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), splat(right_angle) - arc, far);
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
