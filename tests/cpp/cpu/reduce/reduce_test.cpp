#include "cpu/reduce/reduce.h"

#include <algorithm>
#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

constexpr std::array all_reductions = {Reduction::sum, Reduction::mean, Reduction::product,
                                       Reduction::maximum, Reduction::minimum};

SUITE_ON_EACH_TARGET(Reduce);

Array reduce(Reduction reduction, const Array& input, const Shape& shape, int threads = 1) {
  return run<ReduceKernel>(reduction, {input}, shape, threads, input.layout.dtype);
}

double reduce_plainly(Reduction reduction, const std::vector<double>& terms) {
  double sum = 0;
  double product = 1;
  double highest = -infinity;
  double lowest = infinity;

  for (const double term : terms) {
    sum += term;
    product *= term;
    highest = std::isnan(term) ? term : std::max(highest, term);
    lowest = std::isnan(term) ? term : std::min(lowest, term);
  }
  const double mean = sum / static_cast<double>(terms.size());
  return std::array{sum, mean, product, highest, lowest}[static_cast<std::size_t>(reduction)];
}

::testing::AssertionResult is_right(Reduction reduction, const Array& input, const Shape& shape) {
  const auto reference = [&](const Shape& kept) {
    Array group = input;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      group = shape[axis] == 1 ? group : group.slice(axis, kept[axis], 1);
    }
    std::vector<double> terms;
    for_each_index(group.shape(), [&](const Shape& index) { terms.push_back(group.at(index)); });
    return reduce_plainly(reduction, terms);
  };
  return matches(reduce(reduction, input, shape), reference, {16 * epsilon, 64 * epsilon});
}

TEST_P(Reduce, IsRightOverEverySetOfAxes) {
  for (const Shape& shape :
       {Shape{3, 4, 5}, Shape{2, 65, 3}, Shape{2, 3, 129}, Shape{67, 1, 16}, Shape{2, 0, 3}}) {
    for (const DataType dtype : {DataType::float32, DataType::float64}) {
      const Array input = Array::random(shape, 1, dtype);

      for (int axes = 0; axes < 8; ++axes) {
        Shape kept = shape;
        for (std::size_t axis = 0; axis < 3; ++axis) {
          kept[axis] = (axes >> axis & 1) != 0 ? 1 : shape[axis];
        }
        for (const Reduction reduction : all_reductions) {
          ASSERT_TRUE(is_right(reduction, input, kept));
        }
      }
    }
  }
}

TEST_P(Reduce, IsRightOverPixelsWithOrWithoutGaps) {
  for (const std::int64_t channels : {1, 3, 24, 64, 72, 130}) {
    const Array dense = Array::random({2, 150, channels});
    const Array spaced = Array::random({2, 150, channels + 5}).slice(2, 1, channels);

    EXPECT_TRUE(is_right(Reduction::mean, dense, {2, 1, channels}));
    EXPECT_TRUE(is_right(Reduction::mean, spaced, {2, 1, channels}));
  }
}

TEST_P(Reduce, PassesOnInfinitiesAndNan) {
  const Array input = Array::random({5, 21});
  input.set({0, 3}, infinity);
  input.set({1, 0}, not_a_number);
  input.set({2, 20}, not_a_number);
  input.set({3, 3}, -infinity);

  for (const Reduction reduction : all_reductions) {
    EXPECT_TRUE(is_right(reduction, input, {5, 1}));
    EXPECT_TRUE(is_right(reduction, input, {1, 21}));
  }
}

TEST_P(Reduce, FindsOneOutlierAnywhereAmongManyTerms) {
  for (const DataType dtype :
       {DataType::float32, DataType::float64, DataType::int32, DataType::int64}) {
    const Array input = Array::random({277, 141}, 100, dtype);
    for (std::int64_t row = 0; row < 141; ++row) {
      input.set({2 * row % 277, row}, is_floating(dtype) && row % 3 == 0 ? not_a_number
                                      : row % 2 == 0                     ? 500
                                                                         : -500);
    }

    for (const Reduction reduction : {Reduction::maximum, Reduction::minimum}) {
      EXPECT_TRUE(is_right(reduction, input, {277, 1}));
      EXPECT_TRUE(is_right(reduction, input, {1, 141}));
    }
  }
}

TEST_P(Reduce, StaysAccurateOverMillionsOfTerms) {
  const Array input = Array::of(std::vector(3'000'001, 0.1F));
  EXPECT_NEAR(reduce(Reduction::mean, input, {1}).at({0}), 0.1, 1e-6);
}

TEST_P(Reduce, HandlesIntegersAndBooleans) {
  const Array bytes = Array::of(std::vector<std::int8_t>(600, -101)).reshape({300, 2});
  EXPECT_EQ(reduce(Reduction::mean, bytes, {1, 2}).at({0, 1}), -101);
  EXPECT_EQ(reduce(Reduction::mean, bytes, {1, 1}).at({0, 0}), -101);
  EXPECT_EQ(reduce(Reduction::sum, bytes, {300, 1}).at({299, 0}), 256 - 202);

  const Array nothing = Array::blank({0}, DataType::int16);
  EXPECT_EQ(reduce(Reduction::mean, nothing, {1}).at({0}), 0);
  EXPECT_EQ(reduce(Reduction::maximum, nothing, {1}).at({0}), -32768);

  const Array flags = Array::of<bool>({false, false, false, true, true, true}).reshape({3, 2});
  EXPECT_EQ(reduce(Reduction::maximum, flags, {3, 1}).values<bool>(),
            (std::vector{false, true, true}));
  EXPECT_EQ(reduce(Reduction::minimum, flags, {3, 1}).values<bool>(),
            (std::vector{false, false, true}));
}

TEST_P(Reduce, GivesAColumnTheSameBitsInAWideMatrix) {
  for (const std::int64_t rows : {31, 32, 77, 300}) {
    const Array input = Array::random({rows, 1100});
    EXPECT_TRUE(same_bits(reduce(Reduction::mean, input, {1, 1100}, 2).slice(1, 1090, 7),
                          reduce(Reduction::mean, input.slice(1, 1090, 7), {1, 7})));
  }
}

TEST_P(Reduce, GivesASampleTheSameBitsWhereverTheBatchAxisIs) {
  const Array input = Array::random({41, 43, 101});

  for (std::size_t axis = 0; axis < 3; ++axis) {
    Shape kept = {1, 1, 1};
    kept[axis] = input.shape()[axis];
    const Array whole = reduce(Reduction::sum, input, kept);
    EXPECT_TRUE(same_bits(reduce(Reduction::sum, input, kept, 3), whole));

    const Array sample = input.slice(axis, 5, 1);
    const Array alone = Array::of(sample.values<float>()).reshape(sample.shape());
    EXPECT_TRUE(same_bits(reduce(Reduction::sum, alone, {1, 1, 1}), whole.slice(axis, 5, 1)));
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
