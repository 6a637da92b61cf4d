#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace headrace::cpu {

/// A 16-bit binary float with IEEE 754's infinities, NaN and subnormal numbers.
template <int fraction_bits>
class NarrowFloat {
 public:
  /// Rounds once, to nearest with ties to even.
  explicit NarrowFloat(double value)
      : bits_(static_cast<std::uint16_t>((std::signbit(value) ? sign_bit : 0) |
                                         encode(std::abs(value)))) {}

  /// Exact.
  explicit operator double() const {
    return ((bits_ & sign_bit) != 0 ? -1 : 1) * decode(bits_ & ~sign_bit);
  }

 private:
  static constexpr int sign_bit = 0x8000;
  static constexpr int hidden_bit = 1 << fraction_bits;
  static constexpr int infinity = sign_bit - hidden_bit;
  static constexpr int bias = (1 << (14 - fraction_bits)) - 1;

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
  }

  static int encode(double magnitude) {
    if (!(magnitude < power_of_two(bias + 1))) {
      return std::isnan(magnitude) ? infinity + hidden_bit / 2 : infinity;
    }

    const int own_exponent = static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023;
    const int exponent = std::max(own_exponent, 1 - bias);

    // In this sum the last bit is worth the result's last bit, so the addition does the rounding.
    const double sum = magnitude + power_of_two(exponent - fraction_bits + 52);
    const auto significand = static_cast<int>(std::bit_cast<std::uint64_t>(sum) & 0xffff);

    // The hidden bit, and any carry, add to the exponent's field.
    return (exponent + bias - 1) * hidden_bit + significand;
  }

  static double decode(int bits) {
    if (bits >= infinity) {
      return bits == infinity ? std::numeric_limits<double>::infinity()
                              : std::numeric_limits<double>::quiet_NaN();
    }

    const int field = std::max(bits / hidden_bit, 1);
    return (bits - (field - 1) * hidden_bit) * power_of_two(field - bias - fraction_bits);
  }

  std::uint16_t bits_;
};

using Float16 = NarrowFloat<10>;
using BFloat16 = NarrowFloat<7>;

}  // namespace headrace::cpu
