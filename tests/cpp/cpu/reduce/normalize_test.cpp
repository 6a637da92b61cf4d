#include "cpu/reduce/normalize.h"

#include <cmath>

#include "base/elements.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

constexpr float small = 1e-5F;

const PointwiseProgram gain_and_shift = program_of(
    3,
    {{Function::multiply, DataType::float32, {0, 1}}, {Function::add, DataType::float32, {3, 2}}});

SUITE_ON_EACH_TARGET(Normalize);

/// Over all axes but the first.
Array normalize(const std::vector<Array>& inputs, bool centered, int threads = 1) {
  const NormalizeParameters parameters{1, small, centered,
                                       inputs.size() > 1 ? gain_and_shift : PointwiseProgram()};
  return run<NormalizeKernel>(parameters, inputs, inputs[0].shape(), threads);
}

::testing::AssertionResult is_right(const std::vector<Array>& inputs, bool centered,
                                    double error = 8 * epsilon) {
  std::vector<double> means;
  std::vector<double> deviations;

  for (std::int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
    const auto values = inputs[0].slice(0, row, 1).values<float>();
    const auto count = static_cast<double>(values.size());

    double mean = 0;
    double variance = 0;
    for (const float value : values) {
      mean += centered ? value / count : 0;
    }
    for (const float value : values) {
      variance += (value - mean) * (value - mean) / count;
    }
    means.push_back(mean);
    deviations.push_back(std::sqrt(variance + small));
  }

  const auto reference = [&](const Shape& index) {
    const double value = (inputs[0].at(index) - means[index[0]]) / deviations[index[0]];
    return inputs.size() > 1 ? value * inputs[1].at(index) + inputs[2].at(index) : value;
  };
  return matches(normalize(inputs, centered), reference, {0, error});
}

TEST_P(Normalize, IsRightAroundItsVectors) {
  for (const bool centered : {true, false}) {
    for (const std::int64_t length : {0, 1, 7, 8, 15, 16, 17, 63, 64, 65, 384, 4097}) {
      const Array input = Array::random({11, length});
      EXPECT_TRUE(is_right({input}, centered));
      EXPECT_TRUE(is_right({input, Array::random({length}), Array::random({length})}, centered));
    }
  }
}

TEST_P(Normalize, BroadcastsItsEpilogueAcrossSeveralAxes) {
  const Array input = Array::random({30, 5, 41});
  EXPECT_TRUE(is_right({input, Array::random({5, 1}), Array::random({30, 1, 41})}, true));
  EXPECT_TRUE(is_right({input, Array::random({}), input}, true));
}

TEST_P(Normalize, DoesNotCancelFarFromZero) {
  const Array input = Array::random({2, 100});
  for_each_index(input.shape(),
                 [&](const Shape& index) { input.set(index, input.at(index) + 1000); });
  EXPECT_TRUE(is_right({input}, true, 4 * 1000 * epsilon));
}

TEST_P(Normalize, KeepsInfinitiesAndNanInTheirRows) {
  const Array input = Array::random({4, 21});
  input.set({0, 3}, infinity);
  input.set({2, 20}, not_a_number);

  EXPECT_TRUE(is_right({input}, true));
  EXPECT_TRUE(is_right({input}, false));
}

TEST_P(Normalize, GivesARowTheSameBitsInAnyCompany) {
  std::vector inputs = {Array::random({401, 203}), Array::random({203}), Array::random({203})};
  const Array whole = normalize(inputs, true);
  EXPECT_TRUE(same_bits(normalize(inputs, true, 3), whole));

  inputs[0] = inputs[0].slice(0, 77, 1);
  EXPECT_TRUE(same_bits(normalize(inputs, true), whole.slice(0, 77, 1)));
}

}  // namespace
}  // namespace headrace::cpu::testing
