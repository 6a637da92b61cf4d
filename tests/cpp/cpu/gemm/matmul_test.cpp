#include "cpu/gemm/matmul.h"

#include <cmath>

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/formats/halves.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(MatMul);

/// `inputs` are the left operand, the right one before packing, and the epilogue's.
Array multiply(std::vector<Array> inputs, const Shape& shape, const PointwiseProgram& epilogue = {},
               int threads = 1) {
  inputs[1] = run<PackMatrixKernel>(PackParameters(), {inputs[1]}, inputs[1].shape(), threads);
  return run<MatMulKernel<FloatGemmFormat>>(MatMulParameters{epilogue}, inputs, shape, threads);
}

double dot(const Array& left, const Array& right, const Shape& index) {
  Shape in_left = index;
  Shape in_right = index;
  double sum = 0;
  for (std::int64_t step = 0; step < left.shape().back(); ++step) {
    in_left.back() = in_right[index.size() - 2] = step;
    sum += left.at(in_left) * right.at(in_right);
  }
  return sum;
}

/// For terms below 1. Their roundings add up as a random walk, on sums that grow as one.
Tolerance for_depth(std::int64_t depth) {
  return {epsilon, epsilon * static_cast<double>(depth)};
}

::testing::AssertionResult multiplies(const Array& left, const Array& right, const Shape& shape) {
  return matches(
      multiply({left, right}, shape), [&](const Shape& index) { return dot(left, right, index); },
      for_depth(left.shape().back()));
}

TEST_P(MatMul, IsRightAroundItsTile) {
  for (const std::int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7, 13, 25}) {
    for (const std::int64_t columns : {0, 1, 7, 8, 15, 16, 17, 32, 47, 63, 64, 65, 130}) {
      for (const std::int64_t depth : {0, 1, 2, 7}) {
        ASSERT_TRUE(multiplies(Array::random({rows, depth}), Array::random({depth, columns}),
                               {rows, columns}));
      }
    }
  }
}

TEST_P(MatMul, IsRightAroundItsBlocks) {
  for (const std::int64_t depth : {511, 512, 513, 1539}) {
    EXPECT_TRUE(multiplies(Array::random({7, depth}), Array::random({depth, 67}), {7, 67}));
  }
  EXPECT_TRUE(multiplies(Array::random({1201, 520}), Array::random({520, 3}), {1201, 3}));
}

TEST_P(MatMul, WeightsThatAreStoredInHalvesGiveTheSameBits) {
  for (const DataType dtype : {DataType::float16, DataType::bfloat16}) {
    for (const auto& [depth, columns] : {std::pair(1, 1), {33, 64}, {1100, 135}}) {
      const Array weights = cast_to(float32, cast_to(dtype, Array::random({depth, columns}, 0.01)));
      const Array packed =
          run<PackHalvesKernel>(NoParameters(), {weights}, weights.shape(), 2, dtype);

      for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 25}) {
        const Array left = Array::random({rows, depth});
        const Shape shape = {rows, columns};
        ASSERT_TRUE(same_bits(
            run<MatMulKernel<HalfGemmFormat>>(MatMulParameters(), {left, packed}, shape, 2),
            multiply({left, weights}, shape)));
      }
    }
  }
}

/// Planned for all rows of its left operand, and launched on the first few.
class PartialMatMulKernel {
 public:
  PartialMatMulKernel(std::int64_t rows, const Operands& operands)
      : rows_(rows),
        depth_(operands.input(0).shape[1]),
        gemm_({depth_, operands.output().shape[1], operands}, {.rows = operands.output().shape[0]},
              Epilogue(PointwiseProgram(), operands), operands.threads) {}

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    gemm_.run(launch, rows_, [&](const GemmTask& task) {
      gemm_.multiply(task, 0, launch.input(1), [&](Range depth) {
        return gemm_.rows_in_place(task, {launch.input(0), depth_ * float_bytes, float_bytes},
                                   depth);
      });
    });
  }

 private:
  std::int64_t rows_;
  std::int64_t depth_;
  Gemm<FloatGemmFormat> gemm_;
};

TEST_P(MatMul, TakesItsRowCountAtLaunch) {
  const Shape shape = {200, 33};
  const Array left = Array::random({200, 520});
  const Array right = Array::random({520, 33});

  // Rounding to bfloat16 uses the workspace, which was sized for all rows.
  for (const DataType dtype : {float32, DataType::bfloat16}) {
    const Array packed = run<PackMatrixKernel>(PackParameters(), {right}, right.shape(), 1, dtype);
    const Array whole =
        run<MatMulKernel<FloatGemmFormat>>(MatMulParameters(), {left, packed}, shape);

    for (const std::int64_t rows : {0, 1, 6, 47, 95, 199}) {
      const Array part = run<PartialMatMulKernel>(rows, {left, packed}, shape, 3);
      EXPECT_TRUE(matches(part, [&](const Shape& index) {
        return index[0] < rows ? whole.at(index) : not_a_number;
      }));
    }
  }
}

TEST_P(MatMul, DoesNotPadALongColumn) {
  constexpr std::int64_t depth = 300'000;
  const Array right = Array::random({depth, 1});
  EXPECT_EQ(PackMatrixKernel::stored_layout(right.layout).byte_count(), right.layout.byte_count());

  for (const std::int64_t rows : {1, 7}) {
    EXPECT_TRUE(multiplies(Array::random({rows, depth}), right, {rows, 1}));
  }
}

TEST_P(MatMul, BroadcastsBatchesAndReadsViews) {
  const std::vector lefts = {Array::random({2, 3, 5, 19}),
                             Array::random({5, 19}),
                             Array::random({2, 1, 5, 19}),
                             Array::random({2, 5, 3, 19}).permute({0, 2, 1, 3}),
                             Array::random({3, 5, 30}).slice(2, 4, 19).slice(1, 4, 5, -1),
                             Array::random({2, 3, 1, 19}).expand({2, 3, 5, 19})};
  const std::vector rights = {Array::random({19, 21}), Array::random({3, 19, 21}),
                              Array::random({2, 1, 19, 21}),
                              Array::random({2, 3, 21, 19}).permute({0, 1, 3, 2}),
                              Array::random({19, 42}).slice(1, 41, 21, -2)};

  for (const Array& left : lefts) {
    for (const Array& right : rights) {
      EXPECT_TRUE(multiplies(left, right, {2, 3, 5, 21}));
      EXPECT_TRUE(multiplies(left.slice(left.layout.rank() - 2, 0, 1), right, {2, 3, 1, 21}));
    }
  }
}

TEST_P(MatMul, RunsItsEpilogueOnceOnOperandsThatDoNotFlatten) {
  const Shape shape = {3, 11, 70};
  const auto epilogue =
      program_of(3, {{Function::add, float32, {0, 1}}, {Function::multiply, float32, {3, 2}}});

  for (const std::int64_t depth : {0, 5, 600}) {
    for (const Shape& operand : {Shape{}, Shape{70}, Shape{11, 1}, Shape{3, 1, 70}, shape}) {
      const std::vector inputs = {Array::random({3, 11, depth}), Array::random({depth, 70}),
                                  Array::random({70}), Array::random(operand)};
      const auto reference = [&](const Shape& index) {
        return (dot(inputs[0], inputs[1], index) + inputs[2].at(index)) * inputs[3].at(index);
      };
      EXPECT_TRUE(matches(multiply(inputs, shape, epilogue), reference, for_depth(depth)));
    }
  }
}

TEST_P(MatMul, GivesAnEpilogueTheBitsOfASeparateKernel) {
  const auto add = [](std::uint8_t first, std::uint8_t second) {
    return Instruction{Function::add, float32, {first, second}};
  };
  const auto times = [](std::uint8_t first, std::uint8_t second) {
    return Instruction{Function::multiply, float32, {first, second}};
  };
  const auto of = [](Function function, std::uint8_t source) {
    return Instruction{function, float32, {source}};
  };
  const std::vector<std::vector<Instruction>> epilogues = {
      {add(0, 1), add(2, 3), add(4, 1), {Function::relu, float32, {5}}},
      {add(2, 0), {Function::multiply, float32, {3, 0}}},
      {add(0, 1), add(3, 2), {Function::multiply, float32, {3, 4}}},
      {add(0, 0), add(3, 1)},
      {add(1, 2), add(0, 3)},
      {add(0, 1), add(3, 3)},
      {add(0, 1), of(Function::gelu, 3), add(4, 2), of(Function::tanh, 5)},
      {of(Function::gelu_tanh, 0), of(Function::erf, 3), of(Function::sigmoid, 4)},

      // Gates: one, two in a row, and two that overlap.
      {add(0, 1), of(Function::sigmoid, 3), times(3, 4)},
      {of(Function::sigmoid, 0), times(3, 0), of(Function::tanh, 4), times(4, 5)},
      {add(0, 1), of(Function::relu, 3), times(4, 3), times(5, 0)},
      {times(0, 0), add(3, 0)},
  };

  const Shape shape = {2, 29, 70};
  for (const std::int64_t depth : {9, 600}) {
    const std::vector inputs = {Array::random({2, 29, depth}), Array::random({2, depth, 70}),
                                Array::random({70}), Array::random(shape)};
    const Array product = multiply({inputs[0], inputs[1]}, shape);

    for (const auto& instructions : epilogues) {
      const PointwiseProgram epilogue = program_of(3, instructions);
      EXPECT_TRUE(
          same_bits(multiply(inputs, shape, epilogue),
                    run<PointwiseKernel>(epilogue, {product, inputs[2], inputs[3]}, shape)));
    }
  }
}

TEST_P(MatMul, KeepsInfinitiesAndNanInTheirRowsAndColumns) {
  const Array left = Array::random({8, 9});
  const Array right = Array::random({9, 21});
  left.set({1, 2}, infinity);
  left.set({7, 8}, not_a_number);
  left.set({3, 4}, 0);
  right.set({4, 20}, -infinity);

  EXPECT_TRUE(multiplies(left, right, {8, 21}));
}

TEST_P(MatMul, GivesARowTheSameBitsInAnyCompany) {
  const auto epilogue =
      program_of(2, {{Function::add, float32, {0, 1}}, {Function::gelu, float32, {2}}});
  const Array left = Array::random({211, 700});
  const Array right = Array::random({700, 150});
  const Array bias = Array::random({150});
  const Array whole = multiply({left, right, bias}, {211, 150}, epilogue);

  for (const int threads : {1, 2, 3, 8}) {
    for (const std::int64_t rows : {1, 5, 50, 208}) {
      EXPECT_TRUE(
          same_bits(multiply({left.slice(0, 3, rows), right, bias}, {rows, 150}, epilogue, threads),
                    whole.slice(0, 3, rows)));
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
