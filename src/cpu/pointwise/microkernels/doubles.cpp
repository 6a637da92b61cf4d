// clang-format off
#include "cpu/pointwise/microkernels/interleaving.h"
#include "cpu/pointwise/microkernels/doubles.h"
// clang-format on

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "primitives/scalar/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/microkernels/doubles.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

// It needs Highway's main header first.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using DoubleVector = hn::Vec<Doubles>;
using DoubleMask = hn::Mask<Doubles>;

constexpr std::int64_t double_lanes = hn::MaxLanes(Doubles());
constexpr double largest = std::numeric_limits<double>::max();

HWY_INLINE DoubleVector number(double value) {
  return hn::Set(Doubles(), value);
}

/// From above `low` to below `high`, and so not NaN.
HWY_INLINE DoubleMask between(DoubleVector x, double low, double high) {
  return hn::And(x > number(low), x < number(high));
}

// Each function has a vector formula, and says which operands that `covers`. The others, which are
// rare, get the `exact` function, and so do those for which the formula gives NaN.

struct SquareRoot {
  static constexpr auto exact = scalar::square_root<double>;

  HWY_INLINE static DoubleMask covers(DoubleVector x) { return x >= number(0); }

  HWY_INLINE static DoubleVector of(DoubleVector x) { return hn::Sqrt(x); }
};

struct Exponential {
  static constexpr auto exact = scalar::exponential<double>;

  HWY_INLINE static DoubleMask covers(DoubleVector x) { return between(x, -700, 700); }

  HWY_INLINE static DoubleVector of(DoubleVector x) { return hn::Exp(Doubles(), x); }
};

struct Logarithm {
  static constexpr auto exact = scalar::logarithm<double>;

  HWY_INLINE static DoubleMask covers(DoubleVector x) { return between(x, 0, largest); }

  HWY_INLINE static DoubleVector of(DoubleVector x) { return hn::Log(Doubles(), x); }
};

struct Sigmoid : Exponential {
  static constexpr auto exact = scalar::sigmoid<double>;

  HWY_INLINE static DoubleVector of(DoubleVector x) {
    return number(1) / (number(1) + Exponential::of(hn::Neg(x)));
  }
};

struct Tanh {
  static constexpr auto exact = scalar::tanh<double>;

  HWY_INLINE static DoubleMask covers(DoubleVector x) { return between(x, -largest, largest); }

  HWY_INLINE static DoubleVector of(DoubleVector x) { return hn::Tanh(Doubles(), x); }
};

template <bool is_cosine>
struct Wave {
  static constexpr auto exact = is_cosine ? scalar::cosine<double> : scalar::sine<double>;

  HWY_INLINE static DoubleMask covers(DoubleVector x) { return between(x, -39'000, 39'000); }

  HWY_INLINE static DoubleVector of(DoubleVector x) {
    // Highway's sine loses the sign of a zero.
    return is_cosine ? hn::Cos(Doubles(), x)
                     : hn::IfThenElse(x == number(0), x, hn::Sin(Doubles(), x));
  }
};

/// Of float32. Doubles keep the digits that the exponent takes from the logarithm.
struct Power {
  static float exact(float x, float y) { return static_cast<float>(scalar::power<double>(x, y)); }

  HWY_INLINE static DoubleMask covers(DoubleVector x, DoubleVector y) {
    const DoubleMask is_real =
        hn::Or(hn::Or(x > number(0), hn::And(x < number(0), hn::Floor(y) == y)),
               hn::And(x == number(0), y > number(0)));
    return hn::And(is_real, hn::Abs(x) + hn::Abs(y) < number(largest));
  }

  HWY_INLINE static DoubleVector of(DoubleVector x, DoubleVector y) {
    // Past these, a float32 is zero or infinite.
    const DoubleVector exponent = hn::Clamp(y * logarithm(hn::Abs(x)), number(-110), number(90));
    const DoubleVector result =
        unless_near_tie(hn::IfThenZeroElse(x == number(0), exponential(exponent)));

    const DoubleVector half = y * number(0.5);
    return hn::IfThenElse(half - hn::Floor(half) == number(0.5), hn::CopySign(result, x), result);
  }

 private:
  using Bits = hn::RebindToUnsigned<Doubles>;

  /// NaN for the 1 in 500 that the formula's error could round to the wrong float32, and for the
  /// subnormal ones, whose ties lie elsewhere.
  HWY_INLINE static DoubleVector unless_near_tie(DoubleVector x) {
    constexpr std::uint64_t tie = 1 << 28;
    constexpr std::uint64_t margin = 1 << 19;
    const auto distance = (hn::BitCast(Bits(), x) + hn::Set(Bits(), tie + margin)) &
                          hn::Set(Bits(), 2 * tie - 2 * margin);
    const DoubleMask is_near = hn::Or(hn::RebindMask(Doubles(), distance == hn::Zero(Bits())),
                                      between(x, 0x1p-151, 0x1p-126));
    return hn::Or(x, hn::VecFromMask(Doubles(), is_near));
  }

  // These two are good to 1e-11, and take half the time of Highway's. No double here is subnormal.

  HWY_INLINE static DoubleVector logarithm(DoubleVector x) {
    // x = 2^n * rest, with the rest between sqrt(1/2) and sqrt(2). The field is n with its bias.
    const auto bits_of = [](double value) HWY_ATTR { return hn::BitCast(Bits(), number(value)); };
    const auto bits = hn::BitCast(Bits(), x);
    const auto field = hn::ShiftRight<52>(bits + (bits_of(1) - bits_of(std::numbers::sqrt2 / 2)));
    const DoubleVector rest = hn::BitCast(Doubles(), bits + bits_of(1) - hn::ShiftLeft<52>(field));
    const DoubleVector n = hn::BitCast(Doubles(), field | bits_of(0x1p52)) - number(0x1p52 + 1023);

    // The series of twice the inverse hyperbolic tangent.
    const DoubleVector z = (rest - number(1)) / (rest + number(1));
    DoubleVector slope = number(2.0 / 15);
#pragma GCC unroll 8
    for (int power = 13; power > 0; power -= 2) {
      slope = hn::MulAdd(slope, z * z, number(2.0 / power));
    }
    return hn::MulAdd(n, number(std::numbers::ln2), z * slope);
  }

  HWY_INLINE static DoubleVector exponential(DoubleVector x) {
    // The last bits of `rounded` are the whole number nearest to x / ln 2.
    const DoubleVector rounded = hn::MulAdd(x, number(std::numbers::log2e), number(0x1.8p52));
    const DoubleVector rest =
        hn::NegMulAdd(rounded - number(0x1.8p52), number(std::numbers::ln2), x);

    DoubleVector growth = number(1.0 / 362880);
#pragma GCC unroll 9
    for (const double factorial : {40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0}) {
      growth = hn::MulAdd(growth, rest, number(1 / factorial));
    }
    return hn::BitCast(
        Doubles(), hn::BitCast(Bits(), growth) + hn::ShiftLeft<52>(hn::BitCast(Bits(), rounded)));
  }
};

/// Of float32. With a quotient this short, neither it nor the product is rounded too far.
struct Remainder {
  static constexpr auto exact = scalar::remainder<float>;

  HWY_INLINE static DoubleMask covers(DoubleVector x, DoubleVector y) {
    return hn::And(hn::Abs(x) < hn::Abs(y) * number(0x1p24), hn::Abs(y) < number(largest));
  }

  HWY_INLINE static DoubleVector of(DoubleVector x, DoubleVector y) {
    return hn::CopySign(hn::Abs(x) - hn::Floor(hn::Abs(x / y)) * hn::Abs(y), x);
  }
};

/// Of int32. No quotient is so near to a whole number that a double would round to it.
struct Quotient {
  static constexpr auto exact = scalar::divide<std::int32_t>;

  HWY_INLINE static DoubleMask covers(DoubleVector /*x*/, DoubleVector y) {
    return hn::Or(y > number(0), y < number(-1));
  }

  HWY_INLINE static DoubleVector of(DoubleVector x, DoubleVector y) { return x / y; }
};

/// Several vectors are computed together, since the steps of each wait for each other.
constexpr std::int64_t group_size = double_lanes * (double_lanes >= 4 ? 4 : 1);

template <class T>
using Group = std::array<T, group_size>;

template <class T>
HWY_INLINE DoubleVector load_doubles(const T* source) {
  const auto stored = hn::LoadU(hn::Rebind<T, Doubles>(), source);
  if constexpr (std::same_as<T, double>) {
    return stored;
  } else {
    return hn::PromoteTo(Doubles(), stored);
  }
}

/// A group from the first `count` elements of a tile's first row, where they lie or else in `room`.
template <class T>
HWY_INLINE const T* dense_group(const ConstTile& from, std::int64_t count, Group<T>& room) {
  if (from.column_stride == 0) {
    room.fill(from.at<T>(0, 0));
  } else if (from.column_stride == sizeof(T) && count == group_size) {
    return from.row<T>(0);
  } else {
    for (std::int64_t index = 0; index < group_size; ++index) {
      room[index] = from.at<T>(0, std::min(index, count - 1));
    }
  }
  return room.data();
}

template <class T>
HWY_INLINE void store_doubles(DoubleVector vector, T* destination) {
  const hn::Rebind<T, Doubles> tag;
  if constexpr (std::same_as<T, double>) {
    hn::StoreU(vector, tag, destination);
  } else {
    hn::StoreU(hn::DemoteTo(tag, vector), tag, destination);
  }
}

/// Returns whether the formula has covered all.
template <class Formula, class T, class... Operands>
HWY_INLINE bool compute_group(Group<T>& results, const Operands*... operands) {
  DoubleMask are_covered = hn::FirstN(Doubles(), double_lanes);
  DoubleVector found[group_size / double_lanes];  // NOLINT(modernize-avoid-c-arrays): as `Vectors`

#pragma GCC unroll 4
  for (std::int64_t first = 0; first < group_size; first += double_lanes) {
    const DoubleMask is_covered = Formula::covers(load_doubles(operands + first)...);
    DoubleVector& result = found[first / double_lanes];
    result = Formula::of(hn::IfThenElse(is_covered, load_doubles(operands + first), number(1))...);
    are_covered = hn::And(are_covered, hn::And(is_covered, hn::Not(hn::IsNaN(result))));
  }

#pragma GCC unroll 4
  for (std::int64_t first = 0; first < group_size; first += double_lanes) {
    store_doubles(found[first / double_lanes], results.data() + first);
  }
  return hn::AllTrue(Doubles(), are_covered);
}

template <class Formula, class T, std::size_t... index>
void loop_in_doubles(Extent extent, const ConstTile* operands, const Tile& result) {
  std::array<Group<T>, sizeof...(index)> rooms;
  Group<T> found;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = 0; column < extent.columns; column += group_size) {
      const std::int64_t count = std::min(group_size, extent.columns - column);
      const std::array x = {dense_group(operands[index].from(row, column), count, rooms[index])...};

      if (HWY_UNLIKELY(!compute_group<Formula>(found, x[index]...))) {
        for (std::int64_t lane = 0; lane < count; ++lane) {
          if (scalar::is_nan(found[lane]) ||
              hn::AllFalse(Doubles(), Formula::covers(number(x[index][lane])...))) {
            found[lane] = Formula::exact(x[index][lane]...);
          }
        }
      }

      T* results = result.row<T>(row) + column;
      if (count == group_size) {
        std::memcpy(results, found.data(), sizeof(found));
      } else {
        std::copy_n(found.begin(), count, results);
      }
    }
  }
}

TileRoutine find_routine_in_doubles(Function function, DataType dtype) {
  // Without vectors the C library is faster, and Highway would narrow no number to infinity.
  if constexpr (is_baseline) {
    return nullptr;
  }

  if (dtype == DataType::int32 && function == Function::divide) {
    return loop_in_doubles<Quotient, std::int32_t, 0, 1>;
  }
  if (dtype == DataType::float32 && function == Function::power) {
    return loop_in_doubles<Power, float, 0, 1>;
  }
  if (dtype == DataType::float32 && function == Function::remainder) {
    return loop_in_doubles<Remainder, float, 0, 1>;
  }
  if (dtype != DataType::float64) {
    return nullptr;
  }

  // clang-format off
  switch (function) {
    case Function::square_root: return loop_in_doubles<SquareRoot, double, 0>;
    case Function::exponential: return loop_in_doubles<Exponential, double, 0>;
    case Function::logarithm:   return loop_in_doubles<Logarithm, double, 0>;
    case Function::sigmoid:     return loop_in_doubles<Sigmoid, double, 0>;
    case Function::tanh:        return loop_in_doubles<Tanh, double, 0>;
    case Function::sine:        return loop_in_doubles<Wave<false>, double, 0>;
    case Function::cosine:      return loop_in_doubles<Wave<true>, double, 0>;
    default:                    return nullptr;
  }
  // clang-format on
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_routine_in_doubles);

TileRoutine routine_in_doubles(Function function, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_routine_in_doubles)(function, dtype);
}

}  // namespace headrace::cpu::simd
#endif
