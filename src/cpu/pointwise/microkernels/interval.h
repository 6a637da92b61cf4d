#pragma once

#include <span>

namespace headrace::cpu::simd {

struct Interval {
  float lowest = 0;
  float highest = 0;
};

/// The narrowest interval that holds `interval`, zero and the numbers. If any of those is NaN, so
/// is one of its ends.
using WidenRoutine = Interval (*)(Interval interval, std::span<const float> numbers);

/// That of the active instruction set.
WidenRoutine widen_routine();

}  // namespace headrace::cpu::simd
