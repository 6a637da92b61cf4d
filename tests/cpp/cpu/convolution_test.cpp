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
              const std::vector<Array>& operands = {}) const {
    Array output = Array::blank(
        joined(input.shape()[0], bias_.shape()[0], sizes_of(window_, &WindowAxis::output)));
    solve_into(output, input, threads, epilogue, operands);
    return output;
  }

  void solve_into(const Array& output, const Array& input, int threads,
                  const PointwiseProgram& epilogue, std::vector<Array> operands) const {
    const ConvolutionParameters parameters{window_, sizes_.groups, true, epilogue};
    operands.insert(operands.begin(), {input, weights_, bias_});

    if (is_transposed_) {
      operands[1] = run<PackTransposedFiltersKernel>(
          TransposedFilterParameters{window_, sizes_.groups}, {weights_}, weights_.shape());
      run_into<TransposedConvolutionKernel>(output, parameters, operands, threads);
      return;
    }

    if (can_pack_filters(window_, sizes_.groups)) {
      operands.insert(operands.begin() + 3,
                      run<PackFiltersKernel>(NoParameters(), {weights_}, weights_.shape()));
    }
    run_into<ConvolutionKernel>(output, parameters, operands, threads);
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

/// Enough for Winograd's method, on planes that are not too small.
constexpr Sizes deep{.channels = 16, .filters = 25};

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
    for (const std::int64_t filters : {0, 1, 4, 5, 6, 7, 8, 13}) {
      for (const std::int64_t channels : {0, 1, 5, 6, 170, 171, 350}) {
        const Sizes sizes{.batch = 1, .channels = channels, .filters = filters};
        ASSERT_TRUE(Problem({three_taps(19)}, sizes, is_transposed).is_right());
      }
    }
    EXPECT_TRUE(Problem({three_taps(19)}, {.batch = 0}, is_transposed).is_right());
  }
}

TEST_P(Convolution, IsRightForPointwiseWindowsInPlaceAndGathered) {
  for (const std::int64_t positions : {1, 15, 16, 17, 48, 49, 64, 65, 196}) {
    for (const Sizes& sizes : {grouped, Sizes{.channels = 17, .filters = 16}, deep,
                               Sizes{.batch = 1, .channels = 513, .filters = 2}}) {
      ASSERT_TRUE(Problem({{.input = positions}}, sizes, false).is_right());
    }
  }
}

TEST_P(Convolution, IsRightForALonePositionAfterWholeVectors) {
  for (const std::int64_t channels : {14, 15, 64, 71}) {
    const Sizes sizes{.batch = 1, .channels = channels, .filters = 11};
    const Problem problem({three_taps(7), three_taps(7)}, sizes, false);
    ASSERT_TRUE(problem.is_right());

    problem.input().set({0, channels - 1, 6, 6}, infinity);
    ASSERT_TRUE(problem.is_right());
  }
}

TEST_P(Convolution, IsRightForTransposedPhasesInPairs) {
  for (const std::int64_t width : {1, 2, 7, 8, 9, 16, 17, 65}) {
    const WindowAxis doubling{.input = width, .taps = 2, .stride = 2};
    const WindowAxis overlapping{
        .input = width, .taps = 4, .stride = 2, .padding_before = 1, .padding_after = 1};

    for (const Window& window : {Window{doubling}, Window{three_taps(3, 2), overlapping},
                                 Window{{.input = 3, .taps = 2, .stride = 2}, doubling},
                                 Window{three_taps(3), doubling}}) {
      ASSERT_TRUE(Problem(window, grouped, true).is_right());
    }
  }
}

TEST_P(Convolution, IsRightAroundItsDepthwiseTile) {
  const auto axis = [](std::int64_t input, std::int64_t taps, std::int64_t stride) {
    return WindowAxis{.input = input,
                      .taps = taps,
                      .stride = stride,
                      .padding_before = taps / 2,
                      .padding_after = taps / 2};
  };
  const Sizes sizes{.batch = 1, .groups = 2};

  for (const std::int64_t taps : {3, 5, 7}) {
    for (const std::int64_t stride : {1, 2}) {
      for (const auto [height, width] :
           {Extent{1, 1}, {7, 7}, {8, 15}, {9, 16}, {16, 17}, {17, 32}, {3, 33}}) {
        ASSERT_TRUE(Problem({axis(height, taps, stride), axis(width, taps, stride)}, sizes, false)
                        .is_right());
      }

      // Padding that holds whole tiles, and a window that is neither square nor dense.
      const Window odd = {{.input = 9, .taps = taps, .stride = stride, .padding_before = 40},
                          {.input = 20,
                           .taps = 2,
                           .stride = stride,
                           .dilation = 3,
                           .padding_before = 37,
                           .padding_after = 35}};
      ASSERT_TRUE(Problem(odd, sizes, false).is_right());
    }
  }
  EXPECT_TRUE(Problem({three_taps(50), three_taps(70)}, sizes, false).is_right());
}

TEST_P(Convolution, IsRightAroundWinogradsSquares) {
  Sizes sizes = deep;
  sizes.batch = 1;

  for (const auto [height, width] :
       {Extent{3, 3}, {14, 14}, {16, 16}, {13, 27}, {4, 131}, {62, 3}}) {
    ASSERT_TRUE(Problem({three_taps(height), three_taps(width)}, sizes, false).is_right());
  }

  const Window uneven = {{.input = 17, .taps = 3},
                         {.input = 6, .taps = 3, .padding_before = 7, .padding_after = 5}};
  EXPECT_TRUE(Problem(uneven, {.channels = 19, .filters = 16}, false).is_right());
}

TEST_P(Convolution, KeepsInfinitiesThroughWinogradsTransforms) {
  const Problem problem({three_taps(14), three_taps(15)}, deep, false);
  problem.input().set({0, 0, 0, 14}, infinity);
  problem.input().set({0, 3, 6, 4}, -infinity);
  problem.input().set({1, 1, 13, 0}, not_a_number);
  EXPECT_TRUE(problem.is_right());
}

TEST_P(Convolution, SpreadsInfinitiesAndNanNoFurtherThanItsWindow) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise}) {
      for (const auto [down, across] : {Extent{1, 1}, {1, 2}, {2, 2}}) {
        const Problem problem({three_taps(5, down), three_taps(35, across)}, sizes, is_transposed);
        problem.input().set({0, 0, 0, 34}, infinity);
        problem.input().set({0, 3, 2, 16}, -infinity);
        problem.input().set({1, 1, 4, 0}, not_a_number);
        EXPECT_TRUE(problem.is_right());
      }
    }
  }
}

/// With one operand. Some run whole in registers, some in part, and some not at all.
std::vector<PointwiseProgram> varied_epilogues() {
  const auto step = [](Function function, std::uint8_t first, std::uint8_t second = 0) {
    return Instruction{function, DataType::float32, {first, second}};
  };
  using enum Function;

  return {
      program_of(2, {step(multiply, 0, 1), step(relu, 2)}),
      program_of(2, {step(add, 1, 0), step(maximum, 2, 1), step(tanh, 3), step(add, 4, 3)}),
      program_of(2, {step(divide, 1, 0), step(relu, 2)}),

      // Gates, which read an earlier value again.
      program_of(2, {step(add, 0, 1), step(relu, 2), step(multiply, 0, 3), step(divide, 4, 1)}),
      program_of(2, {step(add, 0, 1), step(minimum, 2, 1), step(add, 3, 2), step(multiply, 4, 4)}),
      program_of(2, {step(add, 0, 1), step(relu, 2), step(multiply, 3, 2), step(subtract, 4, 0)}),
  };
}

TEST_P(Convolution, GivesAnEpilogueTheBitsOfASeparateKernel) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, deep}) {
      const Problem problem({three_taps(11), three_taps(38)}, sizes, is_transposed);
      const Array plain = problem.solve(problem.input());
      const Shape& shape = plain.shape();

      for (const Shape& varying : {Shape{}, Shape{38}, Shape{11, 1}, Shape{11, 38},
                                   Shape{shape[1], 1, 1}, Shape{2, shape[1], 1, 1}, shape}) {
        const Array operand = Array::random(varying);
        for (const PointwiseProgram& epilogue : varied_epilogues()) {
          ASSERT_TRUE(same_bits(problem.solve(problem.input(), 1, epilogue, {operand}),
                                run<PointwiseKernel>(epilogue, {plain, operand}, shape)));
        }
      }
    }
  }
}

TEST_P(Convolution, ReadsAndWritesPlanesThatLieApart) {
  const std::vector<Window> windows = {{three_taps(12), three_taps(20)},
                                       {{.input = 9}, {.input = 8}},
                                       {three_taps(5, 3), three_taps(19, 2)},
                                       {{.input = 9, .taps = 2, .stride = 2}}};

  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, deep}) {
      for (const Window& window : windows) {
        const Problem problem(window, sizes, is_transposed);
        problem.input().set(joined(1, 1, sizes_of(window, &WindowAxis::stride)), infinity);

        const Array input = RowsOfTaller(problem.input()).rows();
        const Shape shape = problem.solve(problem.input()).shape();

        for (const Array& operand : {Array::random(shape), Array::random({shape.back()})}) {
          const PointwiseProgram epilogue = varied_epilogues().back();
          const RowsOfTaller output(shape);
          problem.solve_into(output.rows(), input, 1, epilogue, {operand});
          ASSERT_TRUE(output.holds_just(problem.solve(problem.input(), 1, epilogue, {operand})));
        }
      }
    }
  }
}

TEST_P(Convolution, GivesASampleTheSameBitsInAnyCompany) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes :
         {Sizes{.batch = 3, .channels = 50, .filters = 77}, Sizes{.batch = 3, .groups = 300}}) {
      for (const std::int64_t stride : {1, 2}) {
        const Problem problem({three_taps(12), three_taps(19, stride)}, sizes, is_transposed);
        const Array whole = problem.solve(problem.input());

        for (const int threads : {1, 2, 3}) {
          EXPECT_TRUE(same_bits(problem.solve(problem.input(), threads), whole));
          EXPECT_TRUE(same_bits(problem.solve(problem.input().slice(0, 1, 1), threads),
                                whole.slice(0, 1, 1)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
