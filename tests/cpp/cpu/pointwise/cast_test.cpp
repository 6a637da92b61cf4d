#include <array>
#include <cmath>
#include <numeric>

#include "base/data_types.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

using Bits = std::vector<std::uint16_t>;

Array cast(const Array& input, DataType to) {
  return run<PointwiseKernel>(program_of(1, {{Function::cast, to}}), {input}, input.shape(), 1, to);
}

template <class T>
Bits narrowed(const std::vector<T>& values, DataType to) {
  return cast(Array::of(values), to).template values<std::uint16_t>();
}

TEST(Cast, KeepsSmallWholeNumbersBetweenAnyTwoTypes) {
  for (const DataType from : all_data_types) {
    for (const DataType to : all_data_types) {
      const Array there = cast(cast(Array::of<int>({0, 1, 100}), from), to);
      const bool is_boolean = from == DataType::boolean || to == DataType::boolean;
      EXPECT_EQ(cast(there, DataType::int32).values<int>(),
                (std::vector{0, 1, is_boolean ? 1 : 100}));
    }
  }
}

TEST(Cast, TruncatesAndSaturatesFloats) {
  const Array input = Array::of<double>({-infinity, -1e19, -1.9, not_a_number, 2.9, 300, 0x1p63});
  using Limits = std::numeric_limits<std::int64_t>;

  EXPECT_EQ(cast(input, DataType::uint8).values<std::uint8_t>(),
            (std::vector<std::uint8_t>{0, 0, 0, 0, 2, 255, 255}));
  EXPECT_EQ(
      cast(cast(input, DataType::float32), DataType::int64).values<std::int64_t>(),
      (std::vector<std::int64_t>{Limits::min(), Limits::min(), -1, 0, 2, 300, Limits::max()}));
  EXPECT_EQ(cast(input, DataType::boolean).values<bool>(), std::vector<bool>(7, true));
}

TEST(Cast, SaturatesOneFloatAmongManyThatFitInt64) {
  using Limits = std::numeric_limits<std::int64_t>;
  const std::vector<std::pair<double, std::int64_t>> outliers = {{-0x1p62, Limits::min() / 2},
                                                                 {0x1p63, Limits::max()},
                                                                 {-1e19, Limits::min()},
                                                                 {not_a_number, 0}};

  for (const DataType from : {DataType::float32, DataType::float64}) {
    for (const auto& [outlier, saturated] : outliers) {
      for (const std::size_t place : {0, 40, 98}) {
        std::vector<double> numbers(99, -2.75);
        std::vector<std::int64_t> expected(99, -2);
        numbers[place] = outlier;
        expected[place] = saturated;

        const Array input = cast(Array::of(numbers), from);
        EXPECT_EQ(cast(input, DataType::int64).values<std::int64_t>(), expected);
      }
    }
  }
}

SUITE_ON_EACH_TARGET(VectorCasts);

TEST_P(VectorCasts, AgreeWithThePlainLoops) {
  const Array floats = Array::of<double>(
      {not_a_number, -infinity, -3e9, -0x1p31,  -32769,   -32768.5, -129,  -128.5,
       -1.9,         -0.5,      -0.0, 0,        0x1p-149, 0.9,      1,     127.9,
       128,          255.9,     256,  32767.9,  32768,    65535.9,  65536, 0x1p24 + 1,
       0x1p31 - 128, 0x1p31,    3e9,  infinity, 77});
  const std::array types = {DataType::boolean, DataType::int8,  DataType::uint8,  DataType::int16,
                            DataType::uint16,  DataType::int32, DataType::float32};

  for (const DataType from : types) {
    const Array dense = cast(floats, from);

    // No vector form has these types, and they lose nothing of the input.
    const DataType wide = from == DataType::float32 ? DataType::float64 : DataType::int64;

    for (const DataType to : types) {
      for (const Array& input : {dense, dense.slice(0, 0, 3), dense.slice(0, 28, 29, -1),
                                 dense.reshape({29, 1}).expand({29, 17})}) {
        EXPECT_TRUE(same_bits(cast(input, to), cast(cast(input, wide), to)))
            << name_of(from) << " to " << name_of(to);
      }
    }
  }
}

TEST_P(VectorCasts, OfHalvesAgreeWithThePlainLoops) {
  Bits all(1 << 16);
  std::ranges::iota(all, 0);

  for (const auto& [dtype, dropped_bits] :
       {std::pair(DataType::float16, 13), {DataType::bfloat16, 16}}) {
    const Array halves = Array::of(all, dtype);
    EXPECT_TRUE(same_bits(cast(halves, DataType::float32),
                          cast(cast(halves, DataType::float64), DataType::float32)));

    // Each tie with its neighbours, for every sign and exponent of float32.
    std::vector<std::uint32_t> words;
    for (std::uint64_t bits = 0; bits < (std::uint64_t{1} << 32); bits += 1 << (dropped_bits - 1)) {
      const auto word = static_cast<std::uint32_t>(bits);
      words.insert(words.end(), {word - 1, word, word + 1});
    }

    const Array floats = Array::of(words, DataType::float32);
    EXPECT_TRUE(cast(floats, dtype).values<std::uint16_t>() ==
                cast(cast(floats, DataType::float64), dtype).values<std::uint16_t>())
        << name_of(dtype);
  }
}

TEST(Cast, KnowsTheNarrowFormats) {
  EXPECT_EQ(
      narrowed<double>({1, -2, -0.0, 0x1p-24, 0x1p-25, 65504, 65519.9, 65520, -1e300, not_a_number},
                       DataType::float16),
      (Bits{0x3c00, 0xc000, 0x8000, 1, 0, 0x7bff, 0x7bff, 0x7c00, 0xfc00, 0x7e00}));
  EXPECT_EQ(
      narrowed<double>({1, -2, 0x1p-133, 0x1.fep127, 0x1.ffp127, not_a_number}, DataType::bfloat16),
      (Bits{0x3f80, 0xc000, 1, 0x7f7f, 0x7f80, 0x7fc0}));

  const Array wide = cast(Array::of(Bits{0xfc00, 0x7c01}, DataType::float16), DataType::float32);
  EXPECT_EQ(wide.at({0}), -infinity);
  EXPECT_TRUE(std::isnan(wide.at({1})));
}

TEST(Cast, RoundsOnceBetweenEveryTwoNarrowFloats) {
  for (const auto& [dtype, finite_count] :
       {std::pair(DataType::float16, 0x7c00), {DataType::bfloat16, 0x7f80}}) {
    Bits all(finite_count);
    std::ranges::iota(all, 0);
    const auto exact = cast(Array::of(all, dtype), DataType::float64).values<double>();

    std::vector<double> inputs;
    Bits expected;
    for (int low = 0; low + 1 < finite_count; ++low) {
      const double tie = (exact[low] + exact[low + 1]) / 2;
      inputs.insert(inputs.end(),
                    {exact[low], std::nextafter(tie, 0.0), tie, std::nextafter(tie, infinity)});
      expected.insert(expected.end(), {all[low], all[low], all[low + low % 2], all[low + 1]});
    }
    EXPECT_TRUE(narrowed(inputs, dtype) == expected) << name_of(dtype);
  }
}

TEST(Cast, RoundsLongIntegersOnce) {
  constexpr std::int64_t tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 52);
  EXPECT_EQ(
      narrowed<std::int64_t>({tie - 1, tie, tie + 1, -tie + 1, -tie, -tie - 1}, DataType::bfloat16),
      (Bits{0x5d80, 0x5d80, 0x5d81, 0xdd80, 0xdd80, 0xdd81}));
}

}  // namespace
}  // namespace headrace::cpu::testing
