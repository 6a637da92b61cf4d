#include "cpu/pointwise/pointwise.h"

#include <hwy/targets.h>

#include <set>

#include "cpu/simd/targets.h"
#include "harness.h"
#include "headrace/error.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Pointwise);

TEST(Targets, AreDistinctAndMeasurable) {
  std::set<std::string_view> names;
  for (const std::int64_t target : OnEachTarget::targets()) {
    hwy::SetSupportedTargetsForTest(target);
    names.insert(active_target());
  }
  hwy::SetSupportedTargetsForTest(0);

  EXPECT_EQ(names.size(), OnEachTarget::targets().size());
  EXPECT_GT(measure_peak_flops(), 0);
}

TEST_P(Pointwise, ReadsOperandsWithAnyStrides) {
  const auto program = program_of(
      3, {{Function::subtract, float32, {1, 2}}, {Function::select, float32, {0, 3, 2}}});

  for (const std::int64_t width : {0, 1, 7, 16, 17, 100, 2049}) {
    const Shape shape = {2, 3, width};
    const auto views = [&](DataType dtype) {
      return std::vector{Array::random(shape, 1, dtype),
                         Array::random({}, 1, dtype),
                         Array::random({width}, 1, dtype),
                         Array::random({2, 1, width}, 1, dtype),
                         Array::random({3, 1}, 1, dtype),
                         Array::random({width, 3, 2}, 1, dtype).permute({2, 1, 0}),
                         Array::random({3, width + 1}, 1, dtype).slice(1, width, width, -1)};
    };
    const std::vector<Array> conditions = views(DataType::boolean);
    const std::vector<Array> floats = views(float32);

    for (std::size_t first = 0; first < floats.size(); ++first) {
      for (std::size_t second = 0; second < floats.size(); ++second) {
        const std::vector inputs = {conditions[(first + second) % floats.size()], floats[first],
                                    floats[second]};
        const auto reference = [&](const Shape& index) {
          const double y = inputs[2].at(index);
          return inputs[0].at(index) != 0 ? inputs[1].at(index) - y : y;
        };
        ASSERT_TRUE(matches(run<PointwiseKernel>(program, inputs, shape), reference, {epsilon}));
      }
    }
  }
}

TEST_P(Pointwise, KeepsManyRegistersOfMixedTypesApart) {
  // Twelve multiples of the input are all alive before the first is added.
  PointwiseProgram program;
  const std::uint8_t wide = program.append({Function::cast, DataType::int64, {0}});
  for (int count = 0; count < 11; ++count) {
    program.append({Function::add, DataType::int64, {program.result(), wide}});
  }
  for (std::uint8_t multiple = wide; multiple < wide + 11; ++multiple) {
    program.append({Function::add, DataType::int64, {program.result(), multiple}});
  }
  program.append({Function::cast, float32, {program.result()}});

  const Array input = Array::random({5, 1001}, 100, DataType::int8);
  EXPECT_TRUE(matches(run<PointwiseKernel>(program, {input}, input.shape()),
                      [&](const Shape& index) { return 78 * input.at(index); }));
}

TEST_P(Pointwise, QuantizesWithTheBitsOfSeparateFunctions) {
  const Array numbers = Array::random({3, 333}, 90);
  std::int64_t next = 0;
  for (const double special : {0.25, 0.75, -0.25, -0.0, 1e30, -infinity, not_a_number}) {
    numbers.set({1, next++}, special);
  }

  const std::vector<std::vector<Array>> cases = {
      {numbers, Array::of<float>({0.5}), Array::of<float>({3})},
      {numbers, Array::random({333}), Array::random({3, 1}, 100)}};

  for (const DataType dtype :
       {DataType::int8, DataType::uint8, DataType::int16, DataType::uint16, DataType::int32}) {
    const PointwiseProgram there_and_back = program_of(
        3, {{Function::quantize, dtype, {0, 1, 2}}, {Function::dequantize, float32, {3, 1, 2}}});
    const PointwiseProgram spelled_out = program_of(3, {{Function::divide, float32, {0, 1}},
                                                        {Function::round, float32, {3}},
                                                        {Function::add, float32, {4, 2}},
                                                        {Function::cast, dtype, {5}},
                                                        {Function::cast, float32, {6}},
                                                        {Function::subtract, float32, {7, 2}},
                                                        {Function::multiply, float32, {8, 1}}});

    for (const std::vector<Array>& inputs : cases) {
      EXPECT_TRUE(same_bits(run<PointwiseKernel>(there_and_back, inputs, numbers.shape()),
                            run<PointwiseKernel>(spelled_out, inputs, numbers.shape())));
    }
  }
}

TEST_P(Pointwise, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto program =
      program_of(2, {{Function::add, float32, {0, 1}}, {Function::gelu, float32, {2}}});
  const Shape shape = {7, 131, 211};
  const std::vector inputs = {Array::random(shape), Array::random({7, 1, 211})};

  const Array alone = run<PointwiseKernel>(program, inputs, shape);
  for (const int threads : {2, 5}) {
    EXPECT_TRUE(same_bits(run<PointwiseKernel>(program, inputs, shape, threads), alone));
  }
}

TEST_P(Pointwise, ReportsAnErrorFromAnyThread) {
  const Array divisors = Array::of(std::vector<int>(300'000, 1));
  divisors.set({299'999}, 0);

  const auto program = program_of(1, {{Function::divide, DataType::int32, {0, 0}}});
  EXPECT_THROW(run<PointwiseKernel>(program, {divisors}, divisors.shape(), 4, DataType::int32),
               InputError);
}

}  // namespace
}  // namespace headrace::cpu::testing
