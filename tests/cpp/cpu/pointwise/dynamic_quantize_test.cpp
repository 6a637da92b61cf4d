#include "cpu/pointwise/dynamic_quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(DynamicQuantize);

struct Quantized {
  Array bytes;
  Array scale = Array::blank({});
  Array zero_point = Array::blank({}, DataType::uint8);
};

Quantized quantize(const Array& input, int threads = 1, LiveShare share = {}) {
  Quantized result{Array::blank(input.shape(), DataType::uint8)};
  const std::array inputs = {&input.layout};
  const std::array<const Layout*, 3> outputs = {&result.bytes.layout, &result.scale.layout,
                                                &result.zero_point.layout};
  const DynamicQuantizeKernel kernel({}, {inputs, outputs, threads});

  const std::array<const std::byte*, 1> sources = {input.data()};
  const std::array targets = {result.bytes.data(), result.scale.data(), result.zero_point.data()};
  kernel.launch({sources, targets, guarded_memory(kernel.workspace_bytes()).get(), nullptr, share});
  return result;
}

void check_against_definition(const Array& input, int threads = 1) {
  float lowest = 0;
  float highest = 0;
  for (const float number : input.values<float>()) {
    lowest = std::min(lowest, number);
    highest = std::max(highest, number);
  }
  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  const float zero_point = std::nearbyint(-lowest / scale);

  const Quantized result = quantize(input, threads);
  EXPECT_EQ(result.scale.at({}), scale);
  EXPECT_EQ(result.zero_point.at({}), zero_point);
  EXPECT_TRUE(matches(result.bytes, [&](const Shape& index) {
    const float steps = std::nearbyint(static_cast<float>(input.at(index)) / scale);
    return std::clamp(steps + zero_point, 0.0F, 255.0F);
  }));
}

TEST_P(DynamicQuantize, FollowsItsDefinitionAtAnySize) {
  for (const std::int64_t size : {0, 1, 7, 8, 15, 16, 17, 65}) {
    check_against_definition(Array::random({size}, 5));
  }
  check_against_definition(Array::random({100'003}, 5), 2);
}

TEST_P(DynamicQuantize, KeepsZeroInItsRange) {
  check_against_definition(Array::of<float>({3, 7, 5}));
  check_against_definition(Array::of<float>({-3, -7, -5}));
  check_against_definition(Array::of<float>({0, -0.0F}));
}

TEST_P(DynamicQuantize, RoundsTiesToEvenBeforeItAddsTheZeroPoint) {
  const Quantized result = quantize(Array::of<float>({-3, 252, 0.5, 1.5, 2.5, -0.5, -1.5}));
  EXPECT_EQ(result.bytes.values<std::uint8_t>(),
            (std::vector<std::uint8_t>{0, 255, 3, 5, 5, 3, 1}));

  // Here both the zero point and the highest number round up.
  check_against_definition(Array::of<float>({-1.5, 253.5}));
}

TEST_P(DynamicQuantize, RoundsTheQuotientBesideEveryTie) {
  // Each has a run of vectors to itself, which would otherwise be multiplied by a reciprocal.
  constexpr std::size_t run = 64;

  for (const float highest : {0.7F, 3.3F, 1e20F, 7e-35F}) {
    std::vector<float> numbers(run, highest);
    for (int step = 0; step < 255; ++step) {
      const float tie = (static_cast<float>(step) + 0.5F) * (highest / 255);
      for (const float number : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, highest)}) {
        numbers.resize(numbers.size() + run);
        numbers[numbers.size() - 1 - step % run] = number;
      }
    }
    check_against_definition(Array::of(numbers));
  }
}

TEST_P(DynamicQuantize, ShowsANumberThatIsNotFiniteInTheScale) {
  for (const double odd_one : {not_a_number, -not_a_number, infinity, -infinity}) {
    for (const std::int64_t place : {0, 20, 36}) {
      const Array input = Array::random({37});
      input.set({place}, odd_one);

      const Quantized result = quantize(input);
      EXPECT_TRUE(matches(result.scale, [&](const Shape&) { return std::abs(odd_one); }));
      EXPECT_EQ(result.bytes.values<std::uint8_t>(), std::vector<std::uint8_t>(37));
    }
  }
}

TEST_P(DynamicQuantize, SeesOnlyLiveRows) {
  const Array rows = Array::random({900, 300});
  rows.set({500, 0}, not_a_number);

  const Quantized live = quantize(rows, 3, {500, 900});
  const Quantized alone = quantize(rows.slice(0, 0, 500));
  EXPECT_TRUE(same_bits(live.scale, alone.scale));
  EXPECT_TRUE(same_bits(live.bytes.slice(0, 0, 500), alone.bytes));
}

}  // namespace
}  // namespace headrace::cpu::testing
