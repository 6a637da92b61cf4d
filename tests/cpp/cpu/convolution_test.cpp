#include "cpu/convolution.h"

#include "cpu/pointwise.h"
#include "cpu/transposed_convolution.h"
#include "harness.h"
#include "windows.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Convolution);

/// Channels and filters are those of one group.
struct Sizes {
  std::int64_t batch = 2;
  std::int64_t groups = 1;
  std::int64_t channels = 1;
  std::int64_t filters = 1;
};

/// Random operands for one convolution.
class Problem {
 public:
  Problem(const Window& window, const Sizes& sizes, bool is_transposed)
      : window_(sliding(window, is_transposed)), sizes_(sizes), is_transposed_(is_transposed) {
    const auto [batch, groups, channels, filters] = sizes;
    const Shape taps = sizes_of(window_, &WindowAxis::taps);

    input_ = Array::random(joined(batch, groups * channels, sizes_of(window_, &WindowAxis::input)));
    weights_ = Array::random(is_transposed ? joined(groups * channels, filters, taps)
                                           : joined(groups * filters, channels, taps));
    bias_ = Array::random({groups * filters});
  }

  const Array& input() const { return input_; }

  Array solve(const Array& input, int threads = 1, const PointwiseProgram& epilogue = {},
              std::vector<Array> operands = {}) const {
    const ConvolutionParameters parameters{window_, sizes_.groups, true, epilogue};
    const Shape shape =
        joined(input.shape()[0], bias_.shape()[0], sizes_of(window_, &WindowAxis::output));
    operands.insert(operands.begin(), {input, weights_, bias_});

    if (!is_transposed_) {
      return run<ConvolutionKernel>(parameters, operands, shape, threads);
    }
    operands[1] = run<PackTransposedFiltersKernel>(
        TransposedFilterParameters{window_, sizes_.groups}, {weights_}, weights_.shape());
    return run<TransposedConvolutionKernel>(parameters, operands, shape, threads);
  }

  ::testing::AssertionResult is_right() const {
    // The terms are below 1. Their roundings add up as a random walk, on sums that grow as one.
    const std::int64_t terms =
        sizes_.channels * element_count(sizes_of(window_, &WindowAxis::taps)) + 1;
    return matches(solve(input_), [&](const Shape& index) { return reference(index); },
                   {epsilon, epsilon * static_cast<double>(terms)});
  }

 private:
  double reference(const Shape& index) const {
    const std::int64_t filter = index[1];
    const std::int64_t first_channel = filter / sizes_.filters * sizes_.channels;
    double sum = bias_.at({filter});

    for_each_tap(window_, is_transposed_, index, [&](const Shape& tap, const Shape& place) {
      for (std::int64_t channel = 0; channel < sizes_.channels; ++channel) {
        const Shape weight = is_transposed_
                                 ? joined(first_channel + channel, filter % sizes_.filters, tap)
                                 : joined(filter, channel, tap);
        sum += weights_.at(weight) * input_.at(joined(index[0], first_channel + channel, place));
      }
    });
    return sum;
  }

  Window window_;
  Sizes sizes_;
  bool is_transposed_;

  Array input_;
  Array weights_;
  Array bias_;
};

constexpr Sizes grouped{.groups = 2, .channels = 2, .filters = 3};
constexpr Sizes depthwise{.groups = 7};

TEST_P(Convolution, IsRightForEachKindOfWindow) {
  for (const bool is_transposed : {false, true}) {
    for (const Window& window : varied_windows()) {
      ASSERT_TRUE(Problem(window, grouped, is_transposed).is_right());
      ASSERT_TRUE(Problem(window, depthwise, is_transposed).is_right());
    }
  }
}

TEST_P(Convolution, IsRightAroundItsTileAndItsPasses) {
  for (const bool is_transposed : {false, true}) {
    for (const std::int64_t filters : {0, 1, 5, 6, 7, 13}) {
      for (const std::int64_t channels : {0, 1, 42, 43, 130}) {
        const Sizes sizes{.batch = 1, .channels = channels, .filters = filters};
        ASSERT_TRUE(Problem({three_taps(19)}, sizes, is_transposed).is_right());
      }
    }
    EXPECT_TRUE(Problem({three_taps(19)}, {.batch = 0}, is_transposed).is_right());
  }
}

TEST_P(Convolution, SpreadsInfinitiesAndNanNoFurtherThanItsWindow) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise}) {
      const Problem problem({three_taps(5), three_taps(35, 2)}, sizes, is_transposed);
      problem.input().set({0, 0, 0, 34}, infinity);
      problem.input().set({0, 3, 2, 16}, -infinity);
      problem.input().set({1, 1, 4, 0}, not_a_number);
      EXPECT_TRUE(problem.is_right());
    }
  }
}

TEST_P(Convolution, GivesAnEpilogueTheBitsOfASeparateKernel) {
  const PointwiseProgram epilogue = program_of(2, {{Function::multiply, DataType::float32, {0, 1}},
                                                   {Function::relu, DataType::float32, {2}}});

  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise}) {
      const Problem problem({three_taps(19), three_taps(30)}, sizes, is_transposed);
      const Array plain = problem.solve(problem.input());
      const Shape& shape = plain.shape();

      for (const Shape& varying :
           {Shape{}, Shape{30}, Shape{19, 1}, Shape{shape[1], 1, 1}, shape}) {
        const Array operand = Array::random(varying);
        EXPECT_TRUE(same_bits(problem.solve(problem.input(), 1, epilogue, {operand}),
                              run<PointwiseKernel>(epilogue, {plain, operand}, shape)));
      }
    }
  }
}

TEST_P(Convolution, GivesASampleTheSameBitsInAnyCompany) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes :
         {Sizes{.batch = 3, .channels = 50, .filters = 77}, Sizes{.batch = 3, .groups = 300}}) {
      const Problem problem({three_taps(9), three_taps(23, 2)}, sizes, is_transposed);
      const Array whole = problem.solve(problem.input());

      for (const int threads : {1, 2, 3}) {
        EXPECT_TRUE(same_bits(problem.solve(problem.input(), threads), whole));
        EXPECT_TRUE(same_bits(problem.solve(problem.input().slice(0, 1, 1), threads),
                              whole.slice(0, 1, 1)));
      }
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
