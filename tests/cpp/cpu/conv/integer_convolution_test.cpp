#include "conv/windows.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/pack_integer_filters.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(IntegerConvolution);

/// Random operands for two samples. Channels and filters are those of one group.
class IntegerProblem {
 public:
  IntegerProblem(const Window& window, std::int64_t groups, std::int64_t channels,
                 std::int64_t filters, DataType input_type = DataType::uint8)
      : window_(sliding(window)),
        groups_(groups),
        input_(stored_as_nhwc(joined(2, groups * channels, sizes_of(window_, &WindowAxis::input)),
                              [&](const Shape& stored) { return bytes_of(stored, input_type); })),
        input_zero_point_(bytes_of({}, input_type)),
        weights_(Array::random(
            {groups, channels * element_count(sizes_of(window_, &WindowAxis::taps)), filters}, 127,
            DataType::int8)),
        zero_points_(Array::random({groups, 1, filters}, 127, DataType::int8)) {}

  IntegerProblem& with_symmetric_weights() {
    zero_points_ = Array::random(zero_points_.shape(), 0, DataType::int8);
    weights_ = bytes_of(weights_.shape(), DataType::int8);
    return *this;
  }

  /// Gives pixels.
  Array solve(int threads = 1, DataType dtype = DataType::int32,
              const PointwiseProgram& epilogue = {},
              const std::vector<Array>& operands = {}) const {
    const std::int64_t channels = input_.shape()[1] / groups_;
    const Shape by_tap = {groups_, weights_.shape()[1] / channels, channels, weights_.shape()[2]};
    const Array zero_points = zero_points_.expand(weights_.shape());

    std::vector<Array> inputs = {
        channels_last(input_),
        run<PackIntegerFiltersKernel>(NoParameters(), {weights_.reshape(by_tap), zero_points},
                                      by_tap),
        input_zero_point_, zero_points};
    inputs.append_range(operands);

    Shape shape = {2};
    for (const WindowAxis& axis : window_) {
      shape.push_back(axis.output);
    }
    shape.push_back(groups_ * weights_.shape().back());

    const ConvolutionParameters parameters{window_, groups_, epilogue};
    return run<ConvolutionKernel>(parameters, inputs, shape, threads, dtype);
  }

  ::testing::AssertionResult is_right(int threads = 1) const {
    return matches(solve(threads), [&](Shape index) {
      std::rotate(index.begin() + 1, index.end() - 1, index.end());
      return reference(index);
    });
  }

 private:
  double reference(const Shape& index) const {
    const std::int64_t channels = input_.shape()[1] / groups_;
    const std::int64_t group = index[1] / weights_.shape().back();
    const std::int64_t filter = index[1] % weights_.shape().back();
    const Strides tap_strides = dense_strides(sizes_of(window_, &WindowAxis::taps));
    double sum = 0;

    for_each_tap(window_, false, index, [&](const Shape& tap, const Shape& place) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const Shape weight = {group, offset_of(tap, tap_strides) * channels + channel, filter};
        const Shape seen = joined(index[0], group * channels + channel, place);
        sum += (weights_.at(weight) - zero_points_.at(weight)) *
               (input_.at(seen) - input_zero_point_.at({}));
      }
    });
    return sum;
  }

  Window window_;
  std::int64_t groups_;
  Array input_;
  Array input_zero_point_;
  Array weights_;
  Array zero_points_;
};

TEST_P(IntegerConvolution, IsExactForAnyWindow) {
  for (const Window& window : varied_windows()) {
    EXPECT_TRUE(IntegerProblem(window, 1, 3, 2).is_right());
    EXPECT_TRUE(IntegerProblem(window, 2, 1, 1).is_right());
    EXPECT_TRUE(IntegerProblem(window, 2, 4, 5).is_right());
  }
}

TEST_P(IntegerConvolution, IsExactForNarrowGroups) {
  for (const DataType dtype : {DataType::int8, DataType::uint8}) {
    for (const Window& window : varied_windows()) {
      EXPECT_TRUE(IntegerProblem(window, 19, 1, 1, dtype).is_right());
      EXPECT_TRUE(IntegerProblem(window, 5, 3, 4, dtype).is_right());
    }

    for (const std::int64_t taps : {3, 5, 7}) {
      for (const std::int64_t stride : {1, 2}) {
        const WindowAxis axis{.input = 29, .taps = taps, .stride = stride, .padding_before = 1};
        EXPECT_TRUE(IntegerProblem({three_taps(3), axis}, 200, 1, 1, dtype).is_right(2));
      }
    }

    // Floats would not hold these sums.
    EXPECT_TRUE(IntegerProblem({{.input = 5001, .taps = 5000}}, 3, 1, 1, dtype).is_right());
  }
}

TEST_P(IntegerConvolution, IsExactForSymmetricDepthwiseFilters) {
  const auto is_right = [](const Window& window, std::int64_t channels, DataType dtype) {
    return IntegerProblem(window, channels, 1, 1, dtype).with_symmetric_weights().is_right(2);
  };

  for (const DataType dtype : {DataType::int8, DataType::uint8}) {
    for (const Window& window : varied_windows()) {
      EXPECT_TRUE(is_right(window, 19, dtype));
    }
    for (const std::int64_t channels : {2, 8, 16, 32, 40, 48, 64, 81}) {
      EXPECT_TRUE(is_right({three_taps(4), three_taps(61)}, channels, dtype));
    }

    for (const std::int64_t taps : {2, 4, 5, 9}) {
      for (const auto& [stride, dilation] : {std::pair(1, 1), {2, 1}, {3, 2}}) {
        WindowAxis axis{.input = 18, .taps = taps, .stride = stride, .dilation = dilation};
        axis.padding_before = axis.padding_after = taps;
        EXPECT_TRUE(is_right({axis, axis}, stride == 2 ? 16 : 3, dtype));
      }
    }
  }
}

TEST_P(IntegerConvolution, SeesOnlyPaddingWhereAWindowMissesTheInput) {
  const Window window = {{.input = 2, .padding_before = 3, .padding_after = 2},
                         {.input = 3, .padding_before = 2}};
  EXPECT_TRUE(IntegerProblem(window, 1, 5, 3).is_right());
}

TEST_P(IntegerConvolution, SharesRowsOrPanelsAmongThreads) {
  EXPECT_TRUE(IntegerProblem({three_taps(400)}, 2, 6, 17).is_right(2));
  EXPECT_TRUE(IntegerProblem({three_taps(3)}, 2, 200, 130).is_right(2));
}

TEST_P(IntegerConvolution, GivesTheBytesOfASeparateEpilogue) {
  const Instruction scaling{Function::multiply, float32, {0, 1}};
  const Instruction quantize{Function::quantize, DataType::int8, {4, 3, 3}};
  const std::vector<std::vector<Instruction>> epilogues = {
      {scaling, quantize},
      {scaling, quantize, {Function::cast, float32, {5}}},
      {scaling,
       {Function::cast, float32, {2}},
       {Function::add, float32, {4, 5}},
       {Function::round, float32, {6}},
       {Function::cast, DataType::int8, {7}}}};

  const Window window = {three_taps(5), three_taps(6)};
  for (const IntegerProblem& problem :
       {IntegerProblem(window, 2, 4, 67), IntegerProblem(window, 83, 1, 1),
        IntegerProblem(window, 83, 1, 1).with_symmetric_weights()}) {
    const Array sums = problem.solve(1, float32);
    const Array scales = Array::random({sums.shape().back()}, 1e-4);
    const Array residual = Array::random(sums.shape(), 50, DataType::int8);
    const Array two = Array::of<float>({2});

    for (const auto& instructions : epilogues) {
      const PointwiseProgram epilogue = program_of(4, instructions);
      const DataType dtype = instructions.back().dtype;
      EXPECT_TRUE(same_bits(
          problem.solve(1, dtype, epilogue, {scales, residual, two}),
          run<PointwiseKernel>(epilogue, {sums, scales, residual, two}, sums.shape(), 1, dtype)));
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
