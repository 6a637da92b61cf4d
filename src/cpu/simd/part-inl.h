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

/// Which of some neighbouring columns lie in a row. It makes the parts of a window's taps cheaply.
class Overlap {
 public:
  static constexpr std::int64_t most_columns = 63;

  /// The columns begin at `first`, which may lie outside the row.
  HWY_INLINE Overlap(std::int64_t first, std::int64_t width)
      : first_(std::clamp<std::int64_t>(-first, 0, most_columns)),
        end_(std::clamp<std::int64_t>(width - first, 0, most_columns)) {}

  /// Of the vector that begins `offset` columns on.
  HWY_INLINE Part part(std::int64_t offset) const {
#if HWY_TARGET == HWY_AVX3
    return {static_cast<__mmask16>(((~0ULL << first_) & ~(~0ULL << end_)) >> offset)};
#else
    return lanes_between(first_ - offset, end_ - offset);
#endif
  }

 private:
  std::int64_t first_;
  std::int64_t end_;
};

/// Puts `filler` in the lanes outside the part.
HWY_INLINE Vector padded(Vector vector, Part part, float filler) {
#if HWY_TARGET == HWY_AVX3
  return Vector{_mm512_mask_blend_ps(part.mask, splat(filler).raw, vector.raw)};
#else
  const auto mask = hn::AndNot(hn::FirstN(Floats(), part.first), hn::FirstN(Floats(), part.end));
  return hn::IfThenElse(mask, vector, splat(filler));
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

/// The even lanes of two vectors that lie one after the other.
HWY_INLINE Vector even_lanes(Vector lower, [[maybe_unused]] Vector upper) {
#if HWY_TARGET == HWY_SCALAR
  return lower;
#else
  return hn::ConcatEven(Floats(), upper, lower);
#endif
}

HWY_INLINE Vector odd_lanes([[maybe_unused]] Vector lower, Vector upper) {
#if HWY_TARGET == HWY_SCALAR
  return upper;
#else
  return hn::ConcatOdd(Floats(), upper, lower);
#endif
}

/// The reverse: afterwards the two hold their lanes in turn, `even`'s first.
HWY_INLINE void interleave([[maybe_unused]] Vector& even, [[maybe_unused]] Vector& odd) {
#if HWY_TARGET == HWY_AVX3
  const __m512i lower = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i upper = _mm512_add_epi32(lower, _mm512_set1_epi32(8));
  const Vector first{_mm512_permutex2var_ps(even.raw, lower, odd.raw)};
  odd = Vector{_mm512_permutex2var_ps(even.raw, upper, odd.raw)};
  even = first;
#elif HWY_TARGET != HWY_SCALAR
  // These work within 16 bytes.
  const Vector lower = hn::InterleaveLower(Floats(), even, odd);
  const Vector upper = hn::InterleaveUpper(Floats(), even, odd);
  even = lanes == 4 ? lower : hn::ConcatLowerLower(Floats(), upper, lower);
  odd = lanes == 4 ? upper : hn::ConcatUpperUpper(Floats(), upper, lower);
#endif
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
