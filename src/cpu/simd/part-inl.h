// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_PART_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_PART_INL_H
#undef HEADRACE_CPU_SIMD_PART_INL_H
#else
#define HEADRACE_CPU_SIMD_PART_INL_H
#endif

#include <algorithm>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// Neighbouring lanes of a vector that may overhang a row at either end. Loads and stores touch no
/// memory outside them, and loads give zero there.
struct Part {
#if HWY_TARGET == HWY_AVX3
  __mmask16 mask;
#else
  std::int64_t first;
  std::int64_t end;
#endif
};

/// The lanes from `first` up to `end`. Both may be any number.
HWY_INLINE Part lanes_between(std::int64_t first, std::int64_t end) {
  first = std::clamp<std::int64_t>(first, 0, lanes);
  end = std::clamp<std::int64_t>(end, 0, lanes);

#if HWY_TARGET == HWY_AVX3
  return {static_cast<__mmask16>((~0U << first) & ~(~0U << end))};
#else
  return {first, end};
#endif
}

#if HWY_TARGET == HWY_AVX3

HWY_INLINE Vector load(const float* source, Part part) {
  return Vector{_mm512_maskz_loadu_ps(part.mask, source)};
}

HWY_INLINE void store(Vector vector, float* destination, Part part) {
  _mm512_mask_storeu_ps(destination, part.mask, vector.raw);
}

#else

#if HWY_TARGET == HWY_AVX2

HWY_INLINE __m256i mask_of(Part part) {
  const auto mask =
      hn::AndNot(hn::FirstN(Integers(), part.first), hn::FirstN(Integers(), part.end));
  return hn::VecFromMask(Integers(), mask).raw;
}

HWY_INLINE Vector load_some(const float* source, Part part) {
  return Vector{_mm256_maskload_ps(source, mask_of(part))};
}

HWY_INLINE void store_some(Vector vector, float* destination, Part part) {
  _mm256_maskstore_ps(destination, mask_of(part), vector.raw);
}

#else

HWY_NOINLINE inline Vector load_some(const float* source, Part part) {
  std::array<float, lanes> elements{};
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    if (lane >= part.first && lane < part.end) {
      elements[lane] = source[lane];
    }
  }
  return load(elements.data());
}

HWY_NOINLINE inline void store_some(Vector vector, float* destination, Part part) {
  std::array<float, lanes> elements;
  store(vector, elements.data());
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    if (lane >= part.first && lane < part.end) {
      destination[lane] = elements[lane];
    }
  }
}

#endif

HWY_INLINE Vector load(const float* source, Part part) {
  return HWY_LIKELY(part.end - part.first == lanes) ? load(source) : load_some(source, part);
}

HWY_INLINE void store(Vector vector, float* destination, Part part) {
  if (HWY_LIKELY(part.end - part.first == lanes)) {
    store(vector, destination);
  } else {
    store_some(vector, destination, part);
  }
}

#endif

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
