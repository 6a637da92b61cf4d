#include "cpu/reduce/softmax.h"

#include <algorithm>
#include <cmath>

#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Softmax);

::testing::AssertionResult is_right(const Array& input, std::size_t axis, bool logarithmic) {
  const auto reference = [&](Shape index) {
    const double own = input.at(index);
    const std::int64_t length = input.shape()[axis];

    double peak = -infinity;
    for (index[axis] = 0; index[axis] < length; ++index[axis]) {
      peak = std::max(peak, input.at(index));
    }
    double total = 0;
    for (index[axis] = 0; index[axis] < length; ++index[axis]) {
      total += std::exp(input.at(index) - peak);
    }
    return logarithmic ? own - peak - std::log(total) : std::exp(own - peak) / total;
  };

  // Differences of up to 10 are rounded twice before they are exponentiated.
  const SoftmaxParameters parameters{static_cast<std::int64_t>(axis), logarithmic};
  return matches(run<SoftmaxKernel>(parameters, {input}, input.shape()), reference,
                 logarithmic ? Tolerance{2 * epsilon, 4 * epsilon} : Tolerance{12 * epsilon});
}

TEST_P(Softmax, IsRightAlongEachAxis) {
  for (const bool logarithmic : {false, true}) {
    for (const std::int64_t length : {0, 1, 2, 3, 7, 8, 15, 16, 17, 32, 33, 63, 64, 65, 150}) {
      EXPECT_TRUE(is_right(Array::random({3, length}, 5), 1, logarithmic));
      EXPECT_TRUE(is_right(Array::random({37, length}, 5), 1, logarithmic));
      EXPECT_TRUE(is_right(Array::random({length, 3}, 5), 0, logarithmic));
      EXPECT_TRUE(is_right(Array::random({2, length, 19}, 5), 1, logarithmic));
      EXPECT_TRUE(is_right(Array::random({2, 19, length}, 5), 1, logarithmic));
    }
  }
}

TEST_P(Softmax, HandlesInfinitiesNanAndExtremes) {
  for (const bool logarithmic : {false, true}) {
    for (const auto& [length, position] : {std::pair{69, 0}, {69, 20}, {69, 68}, {6, 0}, {6, 5}}) {
      const Array input = Array::random({5, length});
      input.set({0, position}, infinity);
      input.set({1, position}, -infinity);
      input.set({2, position}, not_a_number);
      input.set({3, position}, 3e38);
      input.set({4, position}, -3e38);
      EXPECT_TRUE(is_right(input, 1, logarithmic));
    }
    EXPECT_TRUE(is_right(Array::of(std::vector(5, -std::numeric_limits<float>::infinity())), 0,
                         logarithmic));
  }
}

TEST_P(Softmax, StaysAccurateOnALongRow) {
  std::vector<float> values(1'000'001, -2);
  values[0] = 0;
  const Array output =
      run<SoftmaxKernel>(SoftmaxParameters(), {Array::of(values)}, {std::ssize(values)});
  EXPECT_NEAR(output.at({0}) * (1 + 1e6 * std::exp(-2.0)), 1, 16 * epsilon);
}

TEST_P(Softmax, GivesARowTheSameBitsInAnyCompany) {
  for (const std::int64_t length : {3, 32, 301}) {
    for (const std::int64_t axis : {0, 1}) {
      const Shape shape = axis == 0 ? Shape{length, 1501} : Shape{1501, length};
      const Array input = Array::random(shape, 5);
      const Array whole = run<SoftmaxKernel>(SoftmaxParameters{axis}, {input}, shape);
      EXPECT_TRUE(same_bits(run<SoftmaxKernel>(SoftmaxParameters{axis}, {input}, shape, 3), whole));

      const Array row = Array::of(input.slice(1 - axis, 1499, 1).values<float>());
      EXPECT_TRUE(same_bits(run<SoftmaxKernel>(SoftmaxParameters(), {row}, {length}),
                            whole.slice(1 - axis, 1499, 1)));
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
