#include "cpu/pointwise/microkernels/interval.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/microkernels/interval.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/elements-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Floats of one sign order as their bits do, and integers compare in one cycle and lose no NaN.
/// Taken as signed, the greatest bits are those of the highest positive float; taken as unsigned,
/// those of the lowest negative one. Either is NaN if a float of its sign is.
class ExtremeBits {
 public:
  HWY_INLINE ExtremeBits() : highest_(hn::Zero(Integers())), lowest_(hn::Zero(Words())) {}

  HWY_INLINE void add(Vector numbers, Vector others) {
    highest_ = hn::Max(highest_,
                       hn::Max(hn::BitCast(Integers(), numbers), hn::BitCast(Integers(), others)));
    lowest_ =
        hn::Max(lowest_, hn::Max(hn::BitCast(Words(), numbers), hn::BitCast(Words(), others)));
  }

  /// It holds zero.
  HWY_INLINE Interval interval() const {
    const float highest = hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Integers(), highest_)));
    const float lowest = hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Words(), lowest_)));
    return {std::signbit(lowest) ? lowest : 0, highest};
  }

 private:
  IntegerVector highest_;
  hn::Vec<Words> lowest_;
};

Interval widen(Interval interval, std::span<const float> numbers) {
  ExtremeBits extremes;
  extremes.add(splat(interval.lowest), splat(interval.highest));

  // Two vectors are joined first, so that the chains through the extremes are half as long.
  for (; std::ssize(numbers) >= 2 * lanes; numbers = numbers.subspan(2 * lanes)) {
    extremes.add(load(numbers.data()), load(numbers.data() + lanes));
  }

  for_each_vector(std::ssize(numbers), [&](std::int64_t first, auto count) HWY_ATTR {
    extremes.add(load(numbers.data() + first, count), splat(0));
  });
  return extremes.interval();
}

WidenRoutine find_widen_routine() {
  return widen;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_widen_routine);

WidenRoutine widen_routine() {
  return HWY_DYNAMIC_DISPATCH(find_widen_routine)();
}

}  // namespace headrace::cpu::simd
#endif
