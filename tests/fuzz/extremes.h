#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>

namespace headrace::fuzzing {

/// Mostly the small numbers that make valid axes and sizes, and else those where arithmetic breaks.
inline std::int64_t telling_integer(std::minstd_rand& random) {
  constexpr std::array<int, 12> exponents = {4, 5, 6, 8, 16, 20, 31, 32, 40, 48, 62, 63};
  if (random() % 3 != 0) {
    return static_cast<std::int64_t>(random() % 13) - 4;
  }

  const std::uint64_t power = std::uint64_t{1} << exponents[random() % exponents.size()];
  const std::uint64_t near = power + random() % 3 - 1;
  return static_cast<std::int64_t>(random() % 4 == 0 ? -near : near);
}

inline float telling_float(std::minstd_rand& random) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array<float, 10> sizes = {
      0, 0.5F, 1, 3, 1e-20F, 1e10F, 1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  return sizes[random() % sizes.size()] * (random() % 3 == 0 ? -1.0F : 1.0F);
}

}  // namespace headrace::fuzzing
