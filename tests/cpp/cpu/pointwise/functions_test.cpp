#include <bit>
#include <cmath>
#include <numbers>

#include "base/data_types.h"
#include "base/elements.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"
#include "headrace/error.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Functions);

Array compute(Function function, const std::vector<Array>& operands) {
  const DataType dtype = result_type(function, operands.back().layout.dtype);
  const auto program = program_of(operands.size(), {{function, dtype, {0, 1, 2}}});
  return run<PointwiseKernel>(program, operands, operands[0].shape(), 1, dtype);
}

const std::vector<float> special_values = [] {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values = {Limits::quiet_NaN()};
  for (const float size : {0.0F, Limits::denorm_min(), Limits::min(), 0.49999997F, 0.5F, 1.0F, 1.5F,
                           2.5F, 87.5F, 88.72F, 88.73F, 103.9F, 200.0F, 8388607.5F, 8388609.0F,
                           3e9F, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}();

/// The special values, a sweep over all bit patterns, and a finer one where the functions curve.
Array sweep() {
  std::vector<float> values = special_values;
  for (std::uint64_t bits = 0; bits < (std::uint64_t{1} << 32); bits += 131'071) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  for (int step = -15'000; step <= 15'000; ++step) {
    values.push_back(static_cast<float>(step) / 1000);
  }
  return Array::of(values);
}

struct UnaryCase {
  Function function;
  double (*reference)(double);

  /// In units of `epsilon`, relative to the result.
  double error = 0;

  /// In the same units, relative to the operand, for results that vanish as it grows.
  double error_by_operand = 0;
};

const std::vector<UnaryCase> unary_cases = {
    {Function::negate, [](double x) { return -x; }},
    {Function::absolute, [](double x) { return std::abs(x); }},
    {Function::reciprocal, [](double x) { return 1 / x; }, 0.5},
    {Function::square_root, [](double x) { return std::sqrt(x); }, 0.5},
    {Function::exponential, [](double x) { return std::exp(x); }, 1.5},
    {Function::logarithm, [](double x) { return std::log(x); }, 1.5},
    {Function::sine, [](double x) { return std::sin(x); }, 1},
    {Function::cosine, [](double x) { return std::cos(x); }, 1},
    {Function::tanh, [](double x) { return std::tanh(x); }, 2.5},
    {Function::exponential_minus_one, [](double x) { return std::expm1(x); }, 2.5},
    {Function::logarithm_of_one_plus, [](double x) { return std::log1p(x); }, 2},
    {Function::tangent, [](double x) { return std::tan(x); }, 2},
    {Function::inverse_sine, [](double x) { return std::asin(x); }, 2},
    {Function::inverse_cosine, [](double x) { return std::acos(x); }, 2},
    {Function::inverse_tangent, [](double x) { return std::atan(x); }, 2},
    {Function::sinh, [](double x) { return std::sinh(x); }, 2},
    {Function::cosh, [](double x) { return std::cosh(x); }, 2},
    {Function::inverse_sinh, [](double x) { return std::asinh(x); }, 2},
    {Function::inverse_cosh, [](double x) { return std::acosh(x); }, 2},
    {Function::inverse_tanh, [](double x) { return std::atanh(x); }, 2},
    {Function::erf, [](double x) { return std::erf(x); }, 1.5},
    {Function::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 2},
    {Function::relu, [](double x) { return x < 0 ? 0 : x; }},
    {Function::gelu, [](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }, 0,
     3},
    {Function::gelu_tanh,
     [](double x) {
       return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
     },
     0, 2},
    {Function::floor, [](double x) { return std::floor(x); }},
    {Function::ceil, [](double x) { return std::ceil(x); }},
    {Function::round, [](double x) { return std::nearbyint(x); }},
    {Function::is_nan, [](double x) { return std::isnan(x) ? 1.0 : 0.0; }},
};

TEST_P(Functions, OfOneFloatAreAccurateEverywhere) {
  const Array input = sweep();

  for (const auto& [function, reference, error, error_by_operand] : unary_cases) {
    const Array output = compute(function, {input});

    for (std::int64_t index = 0; index < input.shape()[0]; ++index) {
      const double x = input.at({index});
      const double found = output.at({index});
      const double expected = reference(x);
      const auto rounded = static_cast<float>(expected);

      if (std::isnan(expected)) {
        ASSERT_TRUE(std::isnan(found)) << name_of(function) << " of " << x;
      } else if (!std::isfinite(rounded) || !std::isfinite(x) || x == 0) {
        ASSERT_EQ(found, rounded) << name_of(function) << " of " << x;
        ASSERT_EQ(std::signbit(found), std::signbit(rounded)) << name_of(function) << " of " << x;
      } else {
        const double allowed =
            epsilon * (error * std::abs(expected) + error_by_operand * std::abs(x));
        ASSERT_NEAR(found, expected, allowed + std::numeric_limits<float>::denorm_min())
            << name_of(function) << " of " << x;
      }
    }
  }
}

TEST_P(Functions, WavesKeepTheirDigitsNearZeros) {
  std::vector<float> angles;
  for (int quarters = 1; quarters < 700'000; quarters += 1 + quarters / 20'000) {
    angles.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  }

  const Array input = Array::of(angles);
  EXPECT_TRUE(matches(compute(Function::sine, {input}),
                      [&](const Shape& index) { return std::sin(input.at(index)); }, {epsilon, 0}));
  EXPECT_TRUE(matches(compute(Function::cosine, {input}),
                      [&](const Shape& index) { return std::cos(input.at(index)); }, {epsilon, 0}));
}

TEST_P(Functions, GelusVanishFarBelowZero) {
  const Array input =
      Array::of<float>({-6, -7, -9, -12, -14, -20, -30, -50, -1e3F, -1e10F, -3e38F});
  for (const Function function : {Function::gelu, Function::gelu_tanh}) {
    EXPECT_TRUE(matches(compute(function, {input}), [](const Shape&) { return 0; }, {0, 1e-8}));
  }
}

TEST_P(Functions, OfOneDoubleAgreeWithTheirDefinitions) {
  const Array input = Array::random({200}, 6, DataType::float64);
  for (const UnaryCase& unary : unary_cases) {
    const auto reference = [&](const Shape& index) { return unary.reference(input.at(index)); };
    EXPECT_TRUE(matches(compute(unary.function, {input}), reference, {1e-14, 1e-14}))
        << name_of(unary.function);
  }
}

TEST_P(Functions, OfOneDoubleKeepTheirDigitsEverywhere) {
  using Limits = std::numeric_limits<double>;
  std::vector<double> values(special_values.begin(), special_values.end());
  for (double size = Limits::denorm_min(); size < infinity; size = size * 1.7 + size) {
    values.insert(values.end(), {size, -size});
  }
  for (int step = -750; step <= 750; ++step) {
    values.insert(values.end(), {step + 0.5, step * 15 * std::numbers::pi / 2});
  }
  const Array input = Array::of(values);

  for (const UnaryCase& unary : unary_cases) {
    if (unary.error_by_operand == 0) {
      const auto reference = [&](const Shape& index) { return unary.reference(input.at(index)); };
      EXPECT_TRUE(matches(compute(unary.function, {input}), reference,
                          {5 * Limits::epsilon(), Limits::min()}))
          << name_of(unary.function);
    }
  }
}

TEST_P(Functions, PowersAndRemaindersOfFloatsAreRoundedOnce) {
  const Array bases = sweep();
  for (const float y : {-7.0F, -1.0F, -0.5F, 0.1F, 0.5F, 2.0F, 3.0F, 4.25F, 37.0F, 1e-20F, 3e9F}) {
    const std::vector operands = {bases, Array::of<float>({y}).expand(bases.shape())};
    const auto power = [&](const Shape& index) {
      const double exact = std::pow(bases.at(index), y);
      return std::abs(exact) >= 0x1.ffffffp127 ? exact * infinity : exact;
    };

    EXPECT_TRUE(matches(compute(Function::power, operands), power, {0.501 * epsilon, 0x1p-150}));
    EXPECT_TRUE(matches(compute(Function::remainder, operands),
                        [&](const Shape& index) { return std::fmod(bases.at(index), y); }));
  }
}

TEST_P(Functions, HaveTheSameBitsOnDenseRowsAsOnStridedOnes) {
  for (std::size_t number = 1; number <= static_cast<std::size_t>(Function::shift_right);
       ++number) {
    const auto function = static_cast<Function>(number);

    for (const DataType dtype :
         {DataType::int8, DataType::uint8, DataType::int32, DataType::uint32, DataType::int64,
          DataType::uint64, DataType::float32, DataType::float64}) {
      if (!is_defined_for(function, dtype)) {
        continue;
      }

      // No zeros, which an integer cannot be divided by.
      const Array spaced = Array::random({2, 3, 2 * 71}, 40, dtype);
      for_each_index(spaced.shape(), [&](const Shape& index) {
        if (spaced.at(index) == 0) {
          spaced.set(index, 1);
        }
      });

      for (const std::int64_t constant : {-1, 0, 1}) {
        std::vector<Array> strided;
        std::vector<Array> dense;
        for (std::int64_t index = 0; index < static_cast<int>(arity_of(function)); ++index) {
          const Array rows = spaced.slice(0, index, 1).slice(2, 0, index == constant ? 1 : 71, 2);
          const Array copy = Array::blank(rows.shape(), dtype);
          std::ranges::copy(rows.bytes(), copy.data());
          strided.push_back(rows.expand({1, 3, 71}));
          dense.push_back(copy.expand({1, 3, 71}));
        }
        ASSERT_TRUE(same_bits(compute(function, dense), compute(function, strided)))
            << name_of(function) << " of " << name_of(dtype);
      }
    }
  }
}

TEST_P(Functions, GiveAnElementTheSameBitsWhereverItLies) {
  const Array input = Array::random({67}, 4);
  for (const UnaryCase& unary : unary_cases) {
    const Array whole = compute(unary.function, {input});
    for (const std::int64_t count : {1, 3, 7, 8, 9, 15, 16, 17, 33}) {
      EXPECT_TRUE(
          same_bits(compute(unary.function, {input.slice(0, 1, count)}), whole.slice(0, 1, count)));
      EXPECT_TRUE(same_bits(compute(unary.function, {input.slice(0, 1, count, 2)}),
                            whole.slice(0, 1, count, 2)));
    }
  }
}

TEST_P(Functions, OfTwoWordsAreRightOnEveryPairOfSpecialValues) {
  using Reference = std::int64_t (*)(std::int64_t, std::int64_t);
  const std::vector<std::pair<Function, Reference>> cases = {
      {Function::add, [](std::int64_t x, std::int64_t y) { return x + y; }},
      {Function::subtract, [](std::int64_t x, std::int64_t y) { return x - y; }},
      {Function::multiply, [](std::int64_t x, std::int64_t y) { return x * y; }},
      {Function::equal, [](std::int64_t x, std::int64_t y) -> std::int64_t { return x == y; }},
      {Function::less, [](std::int64_t x, std::int64_t y) -> std::int64_t { return x < y; }},
      {Function::less_or_equal,
       [](std::int64_t x, std::int64_t y) -> std::int64_t { return x <= y; }},
  };

  using Limits = std::numeric_limits<std::int32_t>;
  std::vector<std::int32_t> values = {Limits::min(), Limits::max(), 0};
  for (const std::int32_t size : {1, 2, 255, 256, 65536, 1 << 24, (1 << 24) + 1, 1 << 30}) {
    values.insert(values.end(), {size, -size});
  }
  const Array first = Array::of(values).expand({std::ssize(values), std::ssize(values)});
  const Array second = first.permute({1, 0});

  for (const auto& binary : cases) {
    const auto reference = [&](const Shape& index) {
      return static_cast<std::int32_t>(binary.second(values[index[1]], values[index[0]]));
    };
    EXPECT_TRUE(matches(compute(binary.first, {first, second}), reference))
        << name_of(binary.first);
  }
}

TEST_P(Functions, OfTwoPositionsAreRightWhicheverIsBroadcast) {
  constexpr std::int64_t count = 150;
  std::vector<std::int64_t> positions;
  positions.reserve(count);
  for (std::int64_t index = 0; index < count; ++index) {
    positions.push_back((index % 5 - 2) * (std::int64_t{1} << 32) + index * 7 % 11);
  }
  const Array keys = Array::of(positions).expand({count, count});
  const Array queries = keys.permute({1, 0});
  const Array reversed = keys.slice(1, count - 1, count, -1);

  for (const auto& pair : {std::vector{keys, queries}, {queries, keys}, {keys, reversed}}) {
    const auto difference = [&](const Shape& index) {
      return pair[0].at(index) - pair[1].at(index);
    };

    EXPECT_TRUE(matches(compute(Function::subtract, pair), difference));
    EXPECT_TRUE(matches(compute(Function::less, pair),
                        [&](const Shape& index) { return difference(index) < 0; }));
    EXPECT_TRUE(matches(compute(Function::less_or_equal, pair),
                        [&](const Shape& index) { return difference(index) <= 0; }));
  }
}

TEST_P(Functions, OfTwoFloatsAreRightOnEveryPairOfSpecialValues) {
  using Reference = float (*)(float, float);
  const std::vector<std::pair<Function, Reference>> cases = {
      {Function::add, [](float x, float y) { return x + y; }},
      {Function::subtract, [](float x, float y) { return x - y; }},
      {Function::multiply, [](float x, float y) { return x * y; }},
      {Function::divide, [](float x, float y) { return x / y; }},
      {Function::power, [](float x, float y) { return std::pow(x, y); }},
      {Function::minimum,
       [](float x, float y) { return std::isunordered(x, y) ? x + y : std::min(x, y); }},
      {Function::maximum,
       [](float x, float y) { return std::isunordered(x, y) ? x + y : std::max(x, y); }},
      {Function::equal, [](float x, float y) { return x == y ? 1.0F : 0.0F; }},
      {Function::less, [](float x, float y) { return x < y ? 1.0F : 0.0F; }},
      {Function::less_or_equal, [](float x, float y) { return x <= y ? 1.0F : 0.0F; }},
  };

  const std::int64_t count = std::ssize(special_values);
  const Array first = Array::of(special_values).expand({count, count});
  const Array second = first.permute({1, 0});

  for (const auto& binary : cases) {
    const auto reference = [&](const Shape& index) {
      return binary.second(static_cast<float>(first.at(index)),
                           static_cast<float>(second.at(index)));
    };
    EXPECT_TRUE(matches(compute(binary.first, {first, second}), reference))
        << name_of(binary.first);
  }
}

TEST_P(Functions, InPairsHaveTheBitsOfTwoPasses) {
  const std::int64_t count = std::ssize(special_values);
  const Array x = Array::of(special_values).expand({count, count, count});
  const Array y = x.permute({0, 2, 1});
  const Array z = x.permute({2, 1, 0});

  for (const auto& [first, second] : {std::pair(Function::multiply, Function::add),
                                      {Function::maximum, Function::minimum},
                                      {Function::relu, Function::minimum}}) {
    const Array inner = compute(first, arity_of(first) == 1 ? std::vector{x} : std::vector{x, y});
    const Array expected = compute(second, {inner, z});
    const auto program = program_of(3, {{first, float32, {0, 1}}, {second, float32, {3, 2}}});
    EXPECT_TRUE(matches(run<PointwiseKernel>(program, {x, y, z}, x.shape()),
                        [&](const Shape& index) { return expected.at(index); }));
  }
}

TEST_P(Functions, ExistForEveryTypeThatTheContractNames) {
  for (std::size_t number = 1; number < function_count; ++number) {
    const auto function = static_cast<Function>(number);

    for (const DataType dtype : all_data_types) {
      std::vector<Array> operands(arity_of(function), Array::blank({0}, dtype));
      if (is_defined_for(function, dtype)) {
        EXPECT_NO_THROW(compute(function, operands)) << name_of(function);
      } else {
        EXPECT_THROW(compute(function, operands), UnsupportedError) << name_of(function);
      }
    }
  }
}

template <class T>
std::vector<T> compute_on(Function function, const std::vector<T>& x,
                          const std::vector<T>& y = {}) {
  std::vector<Array> operands = {Array::of(x), Array::of(y)};
  operands.resize(arity_of(function));
  return compute(function, operands).template values<T>();
}

TEST(IntegerFunctions, Wrap) {
  using Longs = std::vector<std::int64_t>;
  using Shorts = std::vector<std::uint16_t>;
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();

  EXPECT_EQ(compute_on(Function::add, Longs{lowest}, Longs{-1}), Longs{~lowest});
  EXPECT_EQ(compute_on(Function::absolute, Longs{lowest, -3, 4}), (Longs{lowest, 3, 4}));
  EXPECT_EQ(compute_on(Function::multiply, Shorts{65535}, Shorts{65535}), Shorts{1});
  EXPECT_EQ(compute_on(Function::divide, Longs{lowest, -7, 7}, Longs{-1, 2, -2}),
            (Longs{lowest, -3, -3}));
  EXPECT_EQ(compute_on(Function::divide, Shorts{65535, 7}, Shorts{65535, 65535}), (Shorts{1, 0}));
}

TEST_P(Functions, DivideWordsExactly) {
  using Words = std::vector<std::int32_t>;
  constexpr std::int32_t highest = std::numeric_limits<std::int32_t>::max();
  EXPECT_EQ(compute_on(Function::divide, Words{~highest, ~highest, highest - 1, highest, -7, 7},
                       Words{-1, 1, highest, 1, 2, -2}),
            (Words{~highest, ~highest, 0, highest, -3, -3}));
}

TEST_P(Functions, ReadShortLayersOfRowsAtAnyThreadCount) {
  const Array halves = Array::random({3, 701, 2, 19});
  const Array swapped = halves.slice(2, 1, 2, -1);
  const Array table = Array::random({701, 1, 19});
  const auto program =
      program_of(3, {{Function::maximum, float32, {0, 1}}, {Function::minimum, float32, {3, 2}}});

  for (const int threads : {1, 3}) {
    EXPECT_TRUE(
        matches(run<PointwiseKernel>(program, {halves, swapped, table}, halves.shape(), threads),
                [&](const Shape& index) {
                  return std::min(std::max(halves.at(index), swapped.at(index)), table.at(index));
                }));
  }
}

TEST(IntegerFunctions, RaiseToPowersExactly) {
  using Longs = std::vector<std::int64_t>;
  EXPECT_EQ(
      compute_on(Function::power, Longs{3, 0, -2, 2, 1, -1, -1}, Longs{39, 0, 3, -1, -5, -3, -4}),
      (Longs{4052555153018976267, 1, -8, 0, 1, -1, 1}));
}

TEST(IntegerFunctions, RefuseToDivideByZero) {
  EXPECT_THROW(compute_on<int>(Function::divide, {1, 2}, {1, 0}), InputError);
  EXPECT_THROW(compute_on<int>(Function::power, {0}, {-1}), InputError);
}

TEST_P(Functions, OfBooleansFollowTheirTruthTables) {
  using Bits = std::vector<bool>;
  const Bits x = {false, false, true, true};
  const Bits y = {false, true, false, true};

  EXPECT_EQ(compute_on(Function::logical_not, y), (Bits{true, false, true, false}));
  EXPECT_EQ(compute_on(Function::logical_and, x, y), (Bits{false, false, false, true}));
  EXPECT_EQ(compute_on(Function::logical_or, x, y), (Bits{false, true, true, true}));
  EXPECT_EQ(compute_on(Function::logical_xor, x, y), (Bits{false, true, true, false}));
  EXPECT_EQ(compute_on(Function::equal, x, y), (Bits{true, false, false, true}));
}

}  // namespace
}  // namespace headrace::cpu::testing
