// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_TRANSPOSE_INL_H
#undef HEADRACE_CPU_SIMD_TRANSPOSE_INL_H
#else
#define HEADRACE_CPU_SIMD_TRANSPOSE_INL_H
#endif

#include <bit>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// As many vectors as each has lanes.
template <class Tag>
using Square =
    hn::Vec<Tag>[hn::MaxLanes(Tag())];  // NOLINT(modernize-avoid-c-arrays): see `Vectors`

#if HWY_TARGET != HWY_SCALAR

/// Each round rotates the bits of an element's vector number and lane, taken together, by one
/// place, until the two have changed places. Interleaving is the cheaper way round, but works
/// within each 16 bytes by themselves.
template <std::int64_t side, bool interleaves, class Tag>
HWY_INLINE void rotate_lanes(Tag tag, hn::Vec<Tag>* square) {
  constexpr int rounds = std::countr_zero(std::uint64_t{side});
#pragma GCC unroll 4
  for (int round = 0; round < rounds; ++round) {
    Square<Tag> before;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < side; ++index) {
      before[index] = square[index];
    }

#pragma GCC unroll 8
    for (std::int64_t pair = 0; pair < side / 2; ++pair) {
      if constexpr (interleaves) {
        square[2 * pair] = hn::InterleaveLower(tag, before[pair], before[side / 2 + pair]);
        square[2 * pair + 1] = hn::InterleaveUpper(tag, before[pair], before[side / 2 + pair]);
      } else {
        square[pair] = hn::ConcatEven(tag, before[2 * pair + 1], before[2 * pair]);
        square[side / 2 + pair] = hn::ConcatOdd(tag, before[2 * pair + 1], before[2 * pair]);
      }
    }
  }
}

#endif

template <class Tag>
HWY_INLINE void transpose_vectors([[maybe_unused]] Tag tag, [[maybe_unused]] Square<Tag>& square) {
#if HWY_TARGET != HWY_SCALAR
  constexpr std::int64_t side = hn::MaxLanes(Tag());
  constexpr std::int64_t bytes = side * sizeof(hn::TFromD<Tag>);

  if constexpr (bytes != 32) {
    rotate_lanes<side, (bytes < 32)>(tag, square);
  } else {
    // Two of the four quarters change places, and then each is transposed where it lies. On AVX2
    // that takes half the shuffles of the other way.
    constexpr std::int64_t half = side / 2;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < half; ++index) {
      const auto lower = hn::ConcatLowerLower(tag, square[half + index], square[index]);
      square[half + index] = hn::ConcatUpperUpper(tag, square[half + index], square[index]);
      square[index] = lower;
    }
    rotate_lanes<half, true>(tag, square);
    rotate_lanes<half, true>(tag, square + half);
  }
#endif
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
