// Loads and stores of elements of up to four bytes, each in a lane of 32 bits.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_ELEMENTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_ELEMENTS_INL_H
#undef HEADRACE_CPU_SIMD_ELEMENTS_INL_H
#else
#define HEADRACE_CPU_SIMD_ELEMENTS_INL_H
#endif

#include <concepts>
#include <type_traits>

#include "cpu/simd/part-inl.h"
#include "cpu/tiles/tile.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

using IntegerVector = hn::Vec<Integers>;
using Words = hn::RebindToUnsigned<Floats>;

template <std::int64_t count>
using IntegerVectors = IntegerVector[count];  // NOLINT(modernize-avoid-c-arrays): as for `Vectors`

/// Highway has no booleans.
template <class T>
using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;

/// A float stays one. Booleans and integers become int32.
template <class T>
using Widened = hn::Rebind<std::conditional_t<std::same_as<T, float>, float, std::int32_t>, Floats>;

template <class T>
using VectorOf = hn::Vec<Widened<T>>;

template <class T>
HWY_INLINE VectorOf<T> load_elements(const T* source) {
  const auto stored =
      hn::LoadU(hn::Rebind<Stored<T>, Floats>(), reinterpret_cast<const Stored<T>*>(source));
  if constexpr (sizeof(T) == sizeof(float)) {
    return stored;
  } else {
    return hn::PromoteTo(Integers(), stored);
  }
}

/// The first `count` elements of a tile's first row, which has any stride.
template <class T>
HWY_INLINE VectorOf<T> load_elements(const ConstTile& from, std::int64_t count) {
  if (from.column_stride == 0) {
    return hn::Set(Widened<T>(), from.at<T>(0, 0));
  }
  if (from.column_stride == sizeof(T)) {
    if constexpr (sizeof(T) == sizeof(float)) {
      return hn::BitCast(Widened<T>(), load(from.row<float>(0), lanes_between(0, count)));
    } else if (count == lanes) {
      return load_elements(from.row<T>(0));
    }
  }

  std::array<T, lanes> elements{};
  for (std::int64_t lane = 0; lane < count; ++lane) {
    elements[lane] = from.at<T>(0, lane);
  }
  return load_elements(elements.data());
}

/// For numbers that fit int32. On x86-64, Highway spends four more instructions on saturating.
HWY_INLINE IntegerVector truncate(Vector x) {
#if HWY_TARGET == HWY_AVX3
  return IntegerVector{_mm512_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return IntegerVector{_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(Integers(), x);
#endif
}

/// Integers that do not fit wrap.
template <class T>
HWY_INLINE void store_elements(VectorOf<T> vector, T* destination, Whole /*count*/ = {}) {
  if constexpr (sizeof(T) == sizeof(float)) {
    hn::StoreU(vector, Widened<T>(), destination);
  } else {
    using Bits = std::make_unsigned_t<Stored<T>>;
    const hn::Rebind<Bits, Floats> tag;
    hn::StoreU(hn::TruncateTo(tag, hn::BitCast(Words(), vector)), tag,
               reinterpret_cast<Bits*>(destination));
  }
}

template <class T>
HWY_INLINE void store_elements(VectorOf<T> vector, T* destination, std::int64_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    store(hn::BitCast(Floats(), vector), reinterpret_cast<float*>(destination),
          lanes_between(0, count));
  } else {
    std::array<T, lanes> elements;
    store_elements(vector, elements.data());
    std::memcpy(destination, elements.data(), count * sizeof(T));
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
