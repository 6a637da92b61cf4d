#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "primitives/scalar/host_device.h"

namespace headrace {

HOST_DEVICE constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// Below every normal number's for zero, and above for infinity and NaN.
HOST_DEVICE inline int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023;
}

/// Which bit patterns of a float are not finite numbers.
enum class Specials : std::uint8_t {
  /// The highest exponent is for infinity and NaN.
  ieee,

  /// The highest magnitude is NaN.
  nan,

  /// NaN takes the place of negative zero, and the bias is higher by one.
  unsigned_zero,

  none,
};

/// A binary float of up to 16 bits, with a sign and subnormal numbers.
template <int exponent_bits, int fraction_bits, Specials specials>
class FloatFormat {
 public:
  using Bits = std::conditional_t<(exponent_bits + fraction_bits < 8), std::uint8_t, std::uint16_t>;

  /// Rounds once, to nearest with ties to even.
  HOST_DEVICE static Bits encode(double value) {
    const int sign = std::signbit(value) ? sign_bit : 0;
    int magnitude = std::min(round(std::abs(value)), highest + 1);

    if constexpr (specials == Specials::ieee) {
      magnitude += std::isnan(value) ? hidden_bit / 2 : 0;
    } else if constexpr (specials == Specials::none) {
      // NaN becomes the zero of the other sign, as it does in `ml_dtypes`.
      if (std::isnan(value)) {
        return static_cast<Bits>(sign ^ sign_bit);
      }
      magnitude = std::min(magnitude, int{highest});
    } else if (specials == Specials::unsigned_zero && magnitude == 0) {
      return 0;
    }
    return static_cast<Bits>(sign | magnitude);
  }

  /// Exact.
  HOST_DEVICE static constexpr double decode(int bits) {
    const double sign = (bits & sign_bit) != 0 ? -1 : 1;
    const int magnitude = bits & (sign_bit - 1);

    if (specials == Specials::ieee && magnitude == highest + 1) {
      return sign * std::numeric_limits<double>::infinity();
    }
    if (magnitude > highest || (specials == Specials::unsigned_zero && bits == sign_bit)) {
      return std::numeric_limits<double>::quiet_NaN();
    }

    const int field = std::max(magnitude / hidden_bit, 1);
    return sign * (magnitude - (field - 1) * hidden_bit) *
           power_of_two(field - bias - fraction_bits);
  }

 private:
  static constexpr int sign_bit = 1 << (exponent_bits + fraction_bits);
  static constexpr int hidden_bit = 1 << fraction_bits;
  static constexpr int bias =
      (1 << (exponent_bits - 1)) - (specials == Specials::unsigned_zero ? 0 : 1);

  /// The bits of the largest number. The next pattern, if there is one, is what overflows become.
  static constexpr int highest =
      sign_bit - 1 - (specials == Specials::ieee ? hidden_bit : int{specials == Specials::nan});

  /// The bits of a magnitude, or more than `highest` if it is too large or NaN.
  HOST_DEVICE static int round(double magnitude) {
    const int exponent = std::clamp(exponent_of(magnitude), 1 - bias, 1 << exponent_bits);

    // In this sum the last bit is worth the result's last bit, so the addition does the rounding.
    const double sum = magnitude + power_of_two(exponent - fraction_bits + 52);
    const auto significand = static_cast<int>(std::bit_cast<std::uint64_t>(sum) & 0xffff);

    // The hidden bit, and any carry, add to the exponent's field.
    return (exponent + bias - 1) * hidden_bit + significand;
  }
};

/// A float of nothing but an exponent.
struct PowerOfTwo {
  static constexpr int bias = 127;
  static constexpr std::uint8_t not_a_number = 0xff;

  HOST_DEVICE static std::uint8_t encode(double value) {
    const int field = exponent_of(std::abs(value)) + bias;
    return field >= 0 && field < not_a_number ? static_cast<std::uint8_t>(field) : not_a_number;
  }

  HOST_DEVICE static constexpr double decode(int bits) {
    return bits == not_a_number ? std::numeric_limits<double>::quiet_NaN()
                                : power_of_two(bits - bias);
  }
};

template <int width, bool is_signed>
struct NarrowInteger {
  static constexpr int count = 1 << width;

  HOST_DEVICE static std::uint8_t encode(std::int8_t value) {
    return static_cast<std::uint8_t>(value) & (count - 1);
  }

  HOST_DEVICE static constexpr double decode(int bits) {
    bits &= count - 1;
    return is_signed && bits >= count / 2 ? bits - count : bits;
  }
};

/// A 16-bit float as a value.
template <int fraction_bits>
class HalfFloat {
 public:
  HalfFloat() = default;

  HOST_DEVICE explicit HalfFloat(double value) : bits_(Format::encode(value)) {}

  HOST_DEVICE explicit operator double() const { return Format::decode(bits_); }

 private:
  using Format = FloatFormat<15 - fraction_bits, fraction_bits, Specials::ieee>;

  std::uint16_t bits_ = 0;
};

using Float16 = HalfFloat<10>;
using BFloat16 = HalfFloat<7>;

}  // namespace headrace
