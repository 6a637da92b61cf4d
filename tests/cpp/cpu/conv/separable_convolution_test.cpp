#include "cpu/conv/separable_convolution.h"

#include <random>

#include "conv/windows.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/conv/pool.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(SeparableConvolution);

/// A layer is left out if it has no channels or filters here.
struct SeparableSizes {
  std::int64_t batch = 2;
  std::int64_t unexpanded = 0;
  std::int64_t channels = 1;
  std::int64_t projected = 0;
  Shape pool{};
  DataType operands = DataType::float32;
};

/// Runs random layers in turn, and keeps their operands for the kernel that joins them.
class SeparableProblem {
 public:
  SeparableProblem(const Window& window, const SeparableSizes& sizes)
      : input_(random_pixels(joined(sizes.batch,
                                    sizes.unexpanded > 0 ? sizes.unexpanded : sizes.channels,
                                    sizes_of(window, &WindowAxis::input)))),
        expected_(input_) {
    const bool pools = !sizes.pool.empty();

    if (sizes.unexpanded > 0) {
      parameters_.expansion = convolve(pointwise(), 1, sizes.channels, sizes.operands, false);
    }
    parameters_.depthwise = {sliding(window), sizes.channels};
    parameters_.depthwise.epilogue = convolve(sliding(window), sizes.channels, sizes.channels,
                                              float32, sizes.projected == 0 && !pools);
    if (sizes.projected > 0) {
      parameters_.projection = convolve(pointwise(), 1, sizes.projected, sizes.operands, !pools);
    }

    parameters_.pool = sizes.pool;
    parameters_.pool.resize(window.size(), 1);
    pool();
  }

  ::testing::AssertionResult has_the_bits_of_its_layers(int threads, bool lies_apart) const {
    std::vector<Array> inputs = {channels_last(lies_apart ? within_larger(input_) : input_)};
    inputs.append_range(operands_);

    const Array output = blank_pixels(expected_.shape());
    run_into<SeparableConvolutionKernel>(channels_last(output), parameters_, inputs, threads);
    return same_bits(channels_last(output), channels_last(expected_));
  }

 private:
  Window pointwise() const {
    Window window;
    for (std::size_t axis = 2; axis < expected_.shape().size(); ++axis) {
      window.push_back({.input = expected_.shape()[axis], .output = expected_.shape()[axis]});
    }
    return window;
  }

  /// Returns the epilogue, of which post-ops do a part. A last layer's has a residual.
  PointwiseProgram convolve(const Window& window, std::int64_t groups, std::int64_t filters,
                            DataType operands, bool is_last) {
    const Shape shape = joined(input_.shape()[0], filters, sizes_of(window, &WindowAxis::output));
    Shape weights = joined(groups, filters / groups, {expected_.shape()[1] / groups});
    for (const WindowAxis& axis : window) {
      weights.push_back(axis.taps);
    }

    const std::vector<Array> own = {
        run<PackFiltersKernel>(FilterPacking(), {Array::random(weights)}, weights, 1, operands),
        Array::random({filters}),
        is_last ? channels_last(random_pixels(shape)) : Array::random({filters})};
    const PointwiseProgram epilogue = program_of(2, {{Function::add, float32, {0, 1}},
                                                     {Function::relu, float32, {2}},
                                                     {Function::subtract, float32, {1, 3}}});

    const Array result = blank_pixels(shape);
    run_into<ConvolutionKernel>(channels_last(result),
                                ConvolutionParameters{window, groups, epilogue},
                                {channels_last(expected_), own[0], own[1], own[2]});
    expected_ = result;
    operands_.append_range(own);
    return epilogue;
  }

  void pool() {
    Window window = pointwise();
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      window[axis].taps = window[axis].stride = parameters_.pool[axis];
      window[axis].output /= parameters_.pool[axis];
      parameters_.depthwise.window[axis].output = window[axis].output * parameters_.pool[axis];
    }

    const Array result = blank_pixels(
        joined(input_.shape()[0], expected_.shape()[1], sizes_of(window, &WindowAxis::output)));
    run_into<PoolKernel>(channels_last(result), PoolParameters{window}, {channels_last(expected_)});
    expected_ = result;
  }

  Array input_;
  Array expected_;
  std::vector<Array> operands_;
  SeparableParameters parameters_;
};

TEST_P(SeparableConvolution, HasTheBitsOfItsLayersUnderAnyWindow) {
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto one_of = [&](std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };

  for (int draw = 0; draw < 200; ++draw) {
    SeparableSizes sizes{.batch = one_of({0, 1, 1, 2, 5}),
                         .unexpanded = one_of({0, 3, 16}),
                         .channels = one_of({1, 7, 16, 41}),
                         .projected = one_of({0, 3, 24})};
    Window window;

    for (std::int64_t axis = one_of({1, 2, 2}); axis > 0; --axis) {
      WindowAxis drawn{.taps = one_of({1, 2, 3, 3, 5, 7}),
                       .stride = one_of({1, 1, 2, 3}),
                       .dilation = one_of({1, 1, 2}),
                       .padding_before = one_of({0, 1, 2, 9}),
                       .padding_after = one_of({0, 1, 2, 9})};
      drawn.input =
          std::max<std::int64_t>(drawn.reach() - drawn.padding_before - drawn.padding_after, 0) +
          one_of({1, 2, 5, 11, 19});
      window.push_back(drawn);

      if (draw % 2 == 0) {
        sizes.pool.push_back(one_of({1, 2, 3}));
      }
    }

    ASSERT_TRUE(
        SeparableProblem(window, sizes).has_the_bits_of_its_layers(1 + draw % 3, draw % 5 == 0))
        << "draw " << draw;
  }
}

TEST_P(SeparableConvolution, HasTheSameBitsInStripsAndInBands) {
  // Three of the wide rows outgrow half of a cache of 2 MiB.
  for (const auto [height, width] : {Extent{4, 1500}, {1, 400}, {67, 30}}) {
    for (const std::int64_t stride : {1, 2}) {
      const Window window = {three_taps(height, stride), three_taps(width, stride)};

      for (const SeparableSizes& sizes :
           {SeparableSizes{1, 4, 64, 8}, {1, 0, 64, 8, {1, 2}}, {1, 4, 64, 0, {2, 2}}}) {
        const SeparableProblem problem(window, sizes);
        EXPECT_TRUE(problem.has_the_bits_of_its_layers(1, false));
        EXPECT_TRUE(problem.has_the_bits_of_its_layers(7, false));
      }
    }
  }
}

TEST_P(SeparableConvolution, ProjectsVolumesAndRoundsOperands) {
  EXPECT_TRUE(SeparableProblem({three_taps(3), three_taps(4, 2), three_taps(9)}, {2, 0, 17, 20})
                  .has_the_bits_of_its_layers(2, true));
  EXPECT_TRUE(
      SeparableProblem({three_taps(9), three_taps(37)}, {2, 33, 70, 20, {}, DataType::bfloat16})
          .has_the_bits_of_its_layers(2, false));
}

}  // namespace
}  // namespace headrace::cpu::testing
