#include "cpu/narrow_casts.h"

#include <array>
#include <limits>

#include "base/data_types.h"
#include "base/errors.h"
#include "cpu/narrow_float.h"
#include "cpu/plain_loops.h"

namespace headrace::cpu {
namespace {

/// A float of nothing but an exponent.
struct PowerOfTwo {
  static constexpr int bias = 127;
  static constexpr std::uint8_t not_a_number = 0xff;

  static std::uint8_t encode(double value) {
    const int field = exponent_of(std::abs(value)) + bias;
    return field >= 0 && field < not_a_number ? static_cast<std::uint8_t>(field) : not_a_number;
  }

  static constexpr double decode(int bits) {
    return bits == not_a_number ? std::numeric_limits<double>::quiet_NaN()
                                : power_of_two(bits - bias);
  }
};

template <int width, bool is_signed>
struct NarrowInteger {
  static constexpr int count = 1 << width;

  static std::uint8_t encode(std::int8_t value) {
    return static_cast<std::uint8_t>(value) & (count - 1);
  }

  static constexpr double decode(int bits) {
    bits &= count - 1;
    return is_signed && bits >= count / 2 ? bits - count : bits;
  }
};

template <class Format>
float look_up(std::uint8_t bits) {
  static constexpr auto numbers = [] {
    std::array<float, 256> all{};
    for (int index = 0; index < std::ssize(all); ++index) {
      all[index] = static_cast<float>(Format::decode(index));
    }
    return all;
  }();
  return numbers[bits];
}

template <class Format>
TileRoutine routine_of(bool widens) {
  return widens ? plain_loop<look_up<Format>> : plain_loop<Format::encode>;
}

}  // namespace

TileRoutine narrow_cast_routine(DataType from, DataType to) {
  const bool widens = to == DataType::float32;

  if (widens || from == (is_narrow_float(to) ? DataType::float64 : DataType::int8)) {
    // clang-format off
    switch (widens ? from : to) {
      case DataType::float8_e4m3fn:   return routine_of<FloatFormat<4, 3, Specials::nan>>(widens);
      case DataType::float8_e4m3fnuz: return routine_of<FloatFormat<4, 3, Specials::unsigned_zero>>(widens);
      case DataType::float8_e5m2:     return routine_of<FloatFormat<5, 2, Specials::ieee>>(widens);
      case DataType::float8_e5m2fnuz: return routine_of<FloatFormat<5, 2, Specials::unsigned_zero>>(widens);
      case DataType::float4_e2m1fn:   return routine_of<FloatFormat<2, 1, Specials::none>>(widens);
      case DataType::float8_e8m0fnu:  return routine_of<PowerOfTwo>(widens);
      case DataType::int4:            return routine_of<NarrowInteger<4, true>>(widens);
      case DataType::uint4:           return routine_of<NarrowInteger<4, false>>(widens);
      case DataType::int2:            return routine_of<NarrowInteger<2, true>>(widens);
      case DataType::uint2:           return routine_of<NarrowInteger<2, false>>(widens);
      default:                        break;
    }
    // clang-format on
  }
  fail<UnsupportedError>("{} is not cast to {} in one step", from, to);
}

}  // namespace headrace::cpu
