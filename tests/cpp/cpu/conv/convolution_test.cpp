#include "cpu/conv/convolution.h"

#include "conv/windows.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/conv/transposed_convolution.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Convolution);

/// Channels and filters are those of one group.
struct Sizes {
  std::int64_t batch = 2;
  std::int64_t groups = 1;
  std::int64_t channels = 1;
  std::int64_t filters = 1;

  /// What the filters are packed as.
  DataType operands = DataType::float32;
};

/// Random operands for one convolution.
class ConvolutionProblem {
 public:
  ConvolutionProblem(const Window& window, const Sizes& sizes, bool is_transposed)
      : window_(sliding(window, is_transposed)), sizes_(sizes), is_transposed_(is_transposed) {
    const auto [batch, groups, channels, filters, operands] = sizes;
    const Shape taps = sizes_of(window_, &WindowAxis::taps);

    input_ = random_pixels(joined(batch, groups * channels, sizes_of(window_, &WindowAxis::input)));
    weights_ = Array::random(is_transposed ? joined(groups * channels, filters, taps)
                                           : joined(groups * filters, channels, taps));
    bias_ = Array::random({groups * filters});
  }

  const Array& input() const { return input_; }

  const Array& weights() const { return weights_; }

  template <class Method>
  bool suits() const {
    const Array input = channels_last(input_);
    const Array filters = pack();
    const Array output = channels_last(blank_output(sizes_.batch));
    return Method::suits({window_, sizes_.groups},
                         {std::array{&input.layout, &filters.layout}, std::array{&output.layout}});
  }

  Array solve(const Array& input, int threads = 1, const PointwiseProgram& epilogue = {},
              const std::vector<Array>& operands = {}) const {
    Array output = blank_output(input.shape()[0]);

    std::vector<Array> inputs = {channels_last(input), pack(), bias_};
    for (const Array& operand : operands) {
      inputs.push_back(operand.shape().empty() ? operand
                                               : channels_last(operand.expand(output.shape())));
    }

    const ConvolutionParameters parameters{window_, sizes_.groups, epilogue};
    if (is_transposed_) {
      run_into<TransposedConvolutionKernel>(channels_last(output), parameters, inputs, threads);
    } else {
      run_into<ConvolutionKernel>(channels_last(output), parameters, inputs, threads);
    }
    return output;
  }

  ::testing::AssertionResult is_right() const {
    // The terms are below 1. Their roundings add up as a random walk, on sums that grow as one.
    const std::int64_t terms =
        sizes_.channels * element_count(sizes_of(window_, &WindowAxis::taps)) + 1;
    return matches(solve(input_), [&](const Shape& index) { return reference(index); },
                   {epsilon, epsilon * static_cast<double>(terms)});
  }

 private:
  Array blank_output(std::int64_t batch) const {
    return blank_pixels(joined(batch, bias_.shape()[0], sizes_of(window_, &WindowAxis::output)));
  }

  Array pack() const {
    Shape shape = {sizes_.groups};
    for (const std::int64_t size : weights_.shape()) {
      shape.push_back(size);
    }
    shape[1] /= sizes_.groups;

    if (is_transposed_) {
      return run<PackTransposedFiltersKernel>(PackParameters(), {weights_.reshape(shape)}, shape);
    }

    const bool has_unit_steps = std::ranges::all_of(
        window_, [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; });
    return run<PackFiltersKernel>(FilterPacking{{}, has_unit_steps}, {weights_.reshape(shape)},
                                  shape, 1, sizes_.operands);
  }

  double reference(const Shape& index) const {
    const std::int64_t filter = index[1];
    const std::int64_t first_channel = filter / sizes_.filters * sizes_.channels;
    double sum = bias_.at({filter});

    for_each_tap(window_, is_transposed_, index, [&](const Shape& tap, const Shape& place) {
      for (std::int64_t channel = 0; channel < sizes_.channels; ++channel) {
        const Shape weight = is_transposed_
                                 ? joined(first_channel + channel, filter % sizes_.filters, tap)
                                 : joined(filter, channel, tap);
        sum +=
            rounded(weights_.at(weight), sizes_.operands) *
            rounded(input_.at(joined(index[0], first_channel + channel, place)), sizes_.operands);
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
constexpr Sizes depthwise{.groups = 17};
constexpr Sizes narrow{.groups = 5, .channels = 3, .filters = 4};

/// Enough for Winograd's method, on planes that are not too small.
constexpr Sizes deep{.channels = 16, .filters = 25};

/// Too many for vectors of pixels.
constexpr std::int64_t many_filters = 32;

TEST_P(Convolution, IsRightForEachKindOfWindow) {
  for (const bool is_transposed : {false, true}) {
    for (const Window& window : varied_windows()) {
      for (const Sizes& sizes : {grouped, depthwise, narrow, Sizes{.channels = 3, .filters = 2},
                                 Sizes{.batch = 1, .channels = 2, .filters = many_filters}}) {
        ASSERT_TRUE(ConvolutionProblem(window, sizes, is_transposed).is_right());
      }
    }
  }
}

TEST_P(Convolution, IsRightWithRoundedOperands) {
  constexpr DataType bfloat16 = DataType::bfloat16;

  for (const Window& window : varied_windows()) {
    const Sizes sizes{.groups = 2, .channels = 3, .filters = 2, .operands = bfloat16};
    ASSERT_TRUE(ConvolutionProblem(window, sizes, false).is_right());
  }
  for (const std::int64_t channels : {16, 32, 64, 352, 353}) {
    const Sizes sizes{.batch = 1, .channels = channels, .filters = 3, .operands = bfloat16};
    for (const Window& window :
         {Window{three_taps(2)}, Window{three_taps(5), three_taps(9, 2)}, Window{{.input = 37}}}) {
      ASSERT_TRUE(ConvolutionProblem(window, sizes, false).is_right());
    }
  }
}

TEST_P(Convolution, IsRightAroundItsTileAndItsPasses) {
  for (const bool is_transposed : {false, true}) {
    for (const std::int64_t filters : {0, 1, 15, 16, 17, 48, 65}) {
      for (const std::int64_t channels : {0, 1, 5, 17}) {
        const Sizes sizes{.batch = 1, .channels = channels, .filters = filters};
        ASSERT_TRUE(ConvolutionProblem({three_taps(19)}, sizes, is_transposed).is_right());
      }
    }
    for (const std::int64_t channels : {170, 171, 350}) {
      for (const std::int64_t pixels : {2, 19}) {
        for (const std::int64_t filters : {std::int64_t{3}, many_filters}) {
          const Sizes sizes{.batch = 1, .channels = channels, .filters = filters};
          ASSERT_TRUE(ConvolutionProblem({three_taps(pixels)}, sizes, is_transposed).is_right());
        }
      }
    }
    EXPECT_TRUE(ConvolutionProblem({three_taps(19)}, {.batch = 0}, is_transposed).is_right());
  }
}

TEST_P(Convolution, IsRightForPointwiseWindows) {
  for (const std::int64_t positions : {1, 15, 16, 17, 48, 49, 64, 65, 196}) {
    for (const Sizes& sizes : {grouped, Sizes{.channels = 17, .filters = 16}, deep,
                               Sizes{.batch = 1, .channels = 513, .filters = 2}}) {
      ASSERT_TRUE(ConvolutionProblem({{.input = positions}}, sizes, false).is_right());
    }
  }
}

TEST_P(Convolution, KeepsFiltersThatAreAllSubnormal) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, deep}) {
      const ConvolutionProblem problem({three_taps(30), three_taps(30)}, sizes, is_transposed);
      const auto solve_with = [&](double weight, double input) {
        for_each_index(problem.weights().shape(),
                       [&](const Shape& index) { problem.weights().set(index, weight); });
        for_each_index(problem.input().shape(),
                       [&](const Shape& index) { problem.input().set(index, input); });
        return problem.solve(problem.input(), 2);
      };
      EXPECT_TRUE(same_bits(solve_with(0x1p-130, 0x1p127), solve_with(1, 0x1p-3)));
    }
  }
}

TEST_P(Convolution, IsRightAroundTransposedStretches) {
  for (const std::int64_t width : {1, 2, 23, 24, 25, 49}) {
    const WindowAxis doubling{.input = width, .taps = 2, .stride = 2};
    const WindowAxis overlapping{
        .input = width, .taps = 4, .stride = 2, .padding_before = 1, .padding_after = 1};

    const WindowAxis cropped{.input = width, .taps = 3, .stride = 3, .padding_before = 2};
    const WindowAxis extended{.input = width, .taps = 2, .stride = 2, .padding_after = -1};

    // With this many filters, a stretch has the fewest inputs.
    for (const WindowAxis& axis : {doubling, overlapping, cropped, extended}) {
      ASSERT_TRUE(
          ConvolutionProblem({axis}, {.batch = 1, .channels = 2, .filters = 90}, true).is_right());
      ASSERT_TRUE(ConvolutionProblem({axis}, {.batch = 1, .groups = 90}, true).is_right());
    }

    for (const Window& window : {Window{doubling}, Window{three_taps(3, 2), overlapping},
                                 Window{{.input = 3, .taps = 2, .stride = 2}, doubling},
                                 Window{three_taps(3), doubling}}) {
      ASSERT_TRUE(ConvolutionProblem(window, grouped, true).is_right());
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
  const Sizes sizes{.batch = 1, .groups = 17};

  for (const std::int64_t taps : {3, 5, 7}) {
    for (const std::int64_t stride : {1, 2}) {
      for (const auto [height, width] : {Extent{1, 1}, {7, 7}, {2, 8}, {3, 9}, {4, 16}, {3, 17}}) {
        ASSERT_TRUE(ConvolutionProblem({axis(height, taps, stride), axis(width, taps, stride)},
                                       sizes, false)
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
      ASSERT_TRUE(ConvolutionProblem(odd, sizes, false).is_right());
    }
  }
  EXPECT_TRUE(ConvolutionProblem({three_taps(3), three_taps(270)}, sizes, false).is_right());
}

TEST_P(Convolution, IsRightInDepthwiseTilesOfTwoRows) {
  for (const std::int64_t taps : {2, 3, 5}) {
    for (const std::int64_t stride : {1, 2, 3}) {
      // With most padding, some pairs see nothing, and in others only one row does.
      for (const std::int64_t padding : {0, 1, 6}) {
        const WindowAxis height{.input = 8,
                                .taps = taps,
                                .stride = stride,
                                .padding_before = padding,
                                .padding_after = padding};
        const ConvolutionProblem problem({height, three_taps(27)}, {.batch = 3, .groups = 35},
                                         false);

        ASSERT_TRUE(problem.is_right());
        ASSERT_TRUE(same_bits(problem.solve(problem.input(), 5), problem.solve(problem.input())));
      }
    }
  }
}

TEST_P(Convolution, IsRightInEachPhaseOfADilatedDepthwiseWindow) {
  for (const std::int64_t taps : {3, 5}) {
    for (const std::int64_t dilation : {2, 3, 5}) {
      for (const auto [width, padding] : {Extent{33, taps / 2 * dilation}, {70, 0}, {9, 23}}) {
        const WindowAxis dilated{.input = width,
                                 .taps = taps,
                                 .dilation = dilation,
                                 .padding_before = padding,
                                 .padding_after = padding};
        ASSERT_TRUE(ConvolutionProblem({three_taps(2), dilated}, {.batch = 1, .groups = 35}, false)
                        .is_right());
      }
    }
  }
}

TEST_P(Convolution, IsRightWithVectorsOfPixels) {
  const WindowAxis long_taps{.input = 70, .taps = 39, .padding_before = 19, .padding_after = 19};
  const WindowAxis skipping{
      .input = 150, .taps = 7, .stride = 3, .dilation = 2, .padding_before = 30};
  const WindowAxis tall{.input = 9, .taps = 3, .stride = 2, .dilation = 2, .padding_after = 7};

  for (const Window& window : {Window{three_taps(3), long_taps}, Window{tall, skipping},
                               Window{long_taps, {.input = 1}}}) {
    for (const Sizes& sizes :
         {Sizes{}, Sizes{.groups = 2}, grouped, Sizes{.channels = 5, .filters = 2}}) {
      ASSERT_TRUE(ConvolutionProblem(window, sizes, false).is_right());
    }
    for (const std::int64_t filters : {3, 4, 5, 8, 9, 17}) {
      ASSERT_TRUE(ConvolutionProblem(window, {.batch = 1, .channels = 2, .filters = filters}, false)
                      .is_right());
    }
  }

  // Several strips, and several bands.
  for (const Window& window :
       {Window{{.input = 9000, .taps = 16, .stride = 2}}, Window{three_taps(90), three_taps(64)}}) {
    const ConvolutionProblem problem(window, {.channels = 2}, false);
    EXPECT_EQ(problem.suits<PlanarConvolution>(), simd::micro_kernel().lanes > 1);
    EXPECT_TRUE(problem.is_right());
    EXPECT_TRUE(same_bits(problem.solve(problem.input(), 5), problem.solve(problem.input())));
  }
}

TEST_P(Convolution, SkipsTapsThatLieInThePadding) {
  const auto dilated = [](std::int64_t input, std::int64_t dilation, std::int64_t stride = 1) {
    return WindowAxis{.input = input,
                      .taps = 3,
                      .stride = stride,
                      .dilation = dilation,
                      .padding_before = dilation,
                      .padding_after = dilation};
  };
  const auto check = [](const Window& window, const Sizes& sizes) {
    const ConvolutionProblem problem(window, sizes, false);
    ASSERT_TRUE(problem.suits<TapwiseConvolution>());
    EXPECT_TRUE(problem.is_right());

    const Array whole = problem.solve(problem.input());
    EXPECT_TRUE(same_bits(problem.solve(within_larger(problem.input()), 3), whole));
    EXPECT_TRUE(same_bits(problem.solve(problem.input().slice(0, 1, 1)), whole.slice(0, 1, 1)));
  };

  const Sizes sizes{.channels = 24, .filters = many_filters + 1};
  check({dilated(7, 5), dilated(9, 5)}, sizes);
  check({dilated(5, 36), dilated(6, 36)}, sizes);
  check({dilated(9, 8, 2), dilated(15, 12, 2)}, sizes);
  check({dilated(2, 2), dilated(3, 2), dilated(5, 6)}, sizes);
  check({dilated(20, 16)}, {.groups = 2, .channels = 40, .filters = many_filters});
  check({three_taps(1), three_taps(1)}, {.channels = 600, .filters = 70});
}

TEST_P(Convolution, IsRightWhereGroupsShareVectors) {
  for (const auto [channels, filters] : {Extent{1, 2}, {2, 2}, {3, 4}, {4, 4}, {8, 8}, {5, 16}}) {
    for (const std::int64_t groups : {2, 9}) {
      const Sizes sizes{.batch = 1, .groups = groups, .channels = channels, .filters = filters};
      for (const Window& window : {Window{three_taps(3), three_taps(19)}, Window{three_taps(19, 2)},
                                   Window{{.input = 9}}}) {
        ASSERT_TRUE(ConvolutionProblem(window, sizes, false).is_right());
      }
    }
  }
}

TEST_P(Convolution, IsRightWhereItsBlocksCutThePiecesOfAPatch) {
  // A window of 16 taps is one piece of a patch, but with 64 channels each tap is.
  const WindowAxis wide{.input = 30, .taps = 16, .padding_before = 9, .padding_after = 4};
  const WindowAxis brief{.input = 15, .taps = 16, .padding_before = 2};

  for (const DataType operands : {DataType::float32, DataType::bfloat16}) {
    for (const std::int64_t channels : {33, 63, 64, 75}) {
      const Sizes sizes{.batch = 1,
                        .channels = channels,
                        .filters = operands == float32 ? many_filters : 2,
                        .operands = operands};
      for (const Window& window : {Window{wide}, Window{brief}, Window{three_taps(2), brief}}) {
        ASSERT_TRUE(ConvolutionProblem(window, sizes, false).is_right());
      }
    }
  }
}

TEST_P(Convolution, IsRightAroundWinogradsSquares) {
  Sizes sizes = deep;
  sizes.batch = 1;

  for (const auto [height, width] :
       {Extent{3, 3}, {14, 14}, {16, 16}, {13, 27}, {4, 131}, {62, 3}}) {
    ASSERT_TRUE(
        ConvolutionProblem({three_taps(height), three_taps(width)}, sizes, false).is_right());
  }

  const Window uneven = {{.input = 17, .taps = 3},
                         {.input = 6, .taps = 3, .padding_before = 7, .padding_after = 5}};
  EXPECT_TRUE(ConvolutionProblem(uneven, {.channels = 19, .filters = 16}, false).is_right());
  EXPECT_TRUE(
      ConvolutionProblem({three_taps(32), three_taps(32)}, {.channels = 8, .filters = 1}, false)
          .is_right());
  EXPECT_TRUE(ConvolutionProblem({three_taps(13), three_taps(13)},
                                 {.batch = 1, .channels = 8, .filters = 65}, false)
                  .is_right());
}

TEST_P(Convolution, KeepsInfinitiesThroughWinogradsTransforms) {
  const ConvolutionProblem problem({three_taps(14), three_taps(15)}, deep, false);
  problem.input().set({0, 0, 0, 14}, infinity);
  problem.input().set({0, 3, 6, 4}, -infinity);
  problem.input().set({1, 1, 13, 0}, not_a_number);
  EXPECT_TRUE(problem.is_right());
}

TEST_P(Convolution, SpreadsInfinitiesAndNanNoFurtherThanItsWindow) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, narrow}) {
      for (const auto [down, across] : {Extent{1, 1}, {1, 2}, {2, 2}}) {
        const ConvolutionProblem problem({three_taps(5, down), three_taps(35, across)}, sizes,
                                         is_transposed);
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
      program_of(2, {step(add, 0, 1), step(sigmoid, 2), step(multiply, 2, 3)}),
  };
}

TEST_P(Convolution, GivesAnEpilogueTheBitsOfASeparateKernel) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, deep}) {
      const ConvolutionProblem problem({three_taps(11), three_taps(38)}, sizes, is_transposed);
      const Array plain = problem.solve(problem.input());
      const Shape& shape = plain.shape();

      for (const Shape& varying : {Shape{}, Shape{38}, Shape{11, 1}, Shape{11, 38},
                                   Shape{shape[1], 1, 1}, Shape{2, shape[1], 1, 1}, shape}) {
        const Array operand =
            varying.size() == shape.size() ? random_pixels(varying) : Array::random(varying);
        for (const PointwiseProgram& epilogue : varied_epilogues()) {
          ASSERT_TRUE(same_bits(problem.solve(problem.input(), 1, epilogue, {operand}),
                                run<PointwiseKernel>(epilogue, {plain, operand}, shape)));
        }
      }
    }
  }
}

TEST_P(Convolution, RunsAnEpilogueWhereTapsAreSkippedOrPixelsTakeTurns) {
  const WindowAxis far{
      .input = 9, .taps = 3, .dilation = 8, .padding_before = 8, .padding_after = 8};
  const WindowAxis phased{.input = 40, .taps = 3, .dilation = 2, .padding_before = 2};

  for (const ConvolutionProblem& problem :
       {ConvolutionProblem({far, far}, {.channels = 24, .filters = many_filters}, false),
        ConvolutionProblem({three_taps(3), phased}, {.groups = 35}, false)}) {
    const Array plain = problem.solve(problem.input());
    const Array operand = random_pixels(plain.shape());

    for (const PointwiseProgram& epilogue : varied_epilogues()) {
      ASSERT_TRUE(same_bits(problem.solve(problem.input(), 2, epilogue, {operand}),
                            run<PointwiseKernel>(epilogue, {plain, operand}, plain.shape())));
    }
  }
}

TEST_P(Convolution, MakesEveryResultNanUnderABoundThatIsNan) {
  const ConvolutionProblem problem({three_taps(9)}, grouped, false);
  const Array bound = Array::blank({});

  for (const Function function : {Function::minimum, Function::maximum}) {
    const PointwiseProgram epilogue = program_of(2, {{function, DataType::float32, {0, 1}}});
    EXPECT_TRUE(matches(problem.solve(problem.input(), 1, epilogue, {bound}),
                        [](const Shape& /*index*/) { return not_a_number; }));
  }
}

TEST_P(Convolution, ReadsPixelsThatLieApart) {
  const std::vector<Window> windows = {{three_taps(12), three_taps(20)},
                                       {{.input = 9}, {.input = 8}},
                                       {three_taps(5, 3), three_taps(19, 2)},
                                       {{.input = 9, .taps = 2, .stride = 2}}};

  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes : {grouped, depthwise, deep}) {
      for (const Window& window : windows) {
        const ConvolutionProblem problem(window, sizes, is_transposed);
        problem.input().set(joined(1, 1, sizes_of(window, &WindowAxis::stride)), infinity);

        ASSERT_TRUE(same_bits(problem.solve(within_larger(problem.input())),
                              problem.solve(problem.input())));
      }
    }
  }
}

TEST_P(Convolution, GivesASampleTheSameBitsInAnyCompany) {
  for (const bool is_transposed : {false, true}) {
    for (const Sizes& sizes :
         {Sizes{.batch = 3, .channels = 50, .filters = 77}, Sizes{.batch = 3, .groups = 300}}) {
      for (const std::int64_t stride : {1, 2}) {
        const ConvolutionProblem problem({three_taps(16), three_taps(19, stride)}, sizes,
                                         is_transposed);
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
