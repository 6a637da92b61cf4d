#pragma once

#include <cstdint>
#include <span>

namespace headrace::cpu::simd {

struct Interval {
  float lowest = 0;
  float highest = 0;
};

struct QuantizeRoutines {
  /// The narrowest interval that holds `interval`, zero and the numbers. If any of those is NaN, so
  /// is one of its ends.
  Interval (*widen)(Interval interval, std::span<const float> numbers);

  /// `round(number / scale) + zero_point`, saturating, with NaN as 0.
  void (*quantize)(std::span<const float> numbers, float scale, std::uint8_t zero_point,
                   std::uint8_t* bytes);
};

/// Those of the active instruction set.
const QuantizeRoutines& quantize_routines();

}  // namespace headrace::cpu::simd
