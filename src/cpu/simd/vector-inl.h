// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_VECTOR_INL_H
#undef HEADRACE_CPU_SIMD_VECTOR_INL_H
#else
#define HEADRACE_CPU_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

/// The constructor of a `std::array` lacks the target's attributes, which NEON's vectors need.
template <std::int64_t count>
using Vectors = Vector[count];  // NOLINT(modernize-avoid-c-arrays)

/// A constant, because no target with scalable vectors is built.
inline constexpr std::int64_t lanes = hn::MaxLanes(Floats());

inline constexpr bool is_baseline = HWY_TARGET == HWY_SCALAR;

inline constexpr std::int64_t vector_registers =
    HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// The count of a vector that is full, known at compile time. A loop's body takes this or a
/// number, so that its last, partial vector gets the very same arithmetic.
struct Whole {};

HWY_INLINE Vector splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE Vector load(const float* source, Whole /*count*/ = {}) {
  return hn::LoadU(Floats(), source);
}

HWY_INLINE void store(Vector vector, float* destination, Whole /*count*/ = {}) {
  hn::StoreU(vector, Floats(), destination);
}

/// Reads nothing past `count` elements. The other lanes are zero.
HWY_INLINE Vector load(const float* source, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == lanes) {
    return load(source);
  }
  std::array<float, lanes> padded{};
  std::memcpy(padded.data(), source, count * sizeof(float));
  return load(padded.data());
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), source);
#endif
}

HWY_INLINE void store(Vector vector, float* destination, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == lanes) {
    store(vector, destination);
    return;
  }
  std::array<float, lanes> padded;
  store(vector, padded.data());
  std::memcpy(destination, padded.data(), count * sizeof(float));
#else
  hn::BlendedStore(vector, hn::FirstN(Floats(), count), Floats(), destination);
#endif
}

/// Puts `filler` in the lanes past `count`.
HWY_INLINE Vector padded(Vector vector, std::int64_t count, float filler) {
  return hn::IfThenElse(hn::FirstN(Floats(), count), vector, splat(filler));
}

HWY_INLINE Vector padded(Vector vector, Whole /*count*/, float /*filler*/) {
  return vector;
}

/// Calls `body(first, count)` for each vector of `length` elements.
template <class Body>
HWY_INLINE void for_each_vector(std::int64_t length, const Body& body) {
  std::int64_t first = 0;
  for (; first + lanes <= length; first += lanes) {
    body(first, Whole());
  }
  if (first < length) {
    body(first, length - first);
  }
}

/// Calls `body(first)` for steps that cover `length`, which is at least one step. The last goes
/// back to end at the edge.
template <class Body>
HWY_INLINE void for_each_step(std::int64_t length, std::int64_t step, const Body& body) {
  for (std::int64_t first = 0; first < length; first += step) {
    body(std::min(first, length - step));
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
