#include "base/elements.h"
#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/matmul.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

constexpr DataType int8 = DataType::int8;
constexpr DataType uint8 = DataType::uint8;

SUITE_ON_EACH_TARGET(IntegerMatMul);

struct Choice {
  const simd::IntegerMicroKernel* micro_kernel;
  DataType dtype = DataType::int32;
  MatMulParameters parameters{};
};

struct ChosenPacking : PackIntegersKernel {
  ChosenPacking(const Choice& choice, const Operands& operands)
      : PackIntegersKernel({}, operands, *choice.micro_kernel) {}
};

struct ChosenKernel : MatMulKernel<ByteGemmFormat> {
  ChosenKernel(const Choice& choice, const Operands& operands)
      : MatMulKernel({operands.input(0).shape.back(), operands.output().shape.back(),
                      operands.input(0).dtype, operands.input(3).dtype, *choice.micro_kernel},
                     choice.parameters.epilogue, operands) {}
};

/// `inputs` are the primitive's, but with the right operand before packing.
Array multiply(const Choice& choice, std::vector<Array> inputs, const Shape& shape, int threads) {
  inputs[1] = run<ChosenPacking>(choice, {inputs[1]}, inputs[1].shape(), threads);
  return run<ChosenKernel>(choice, inputs, shape, threads, choice.dtype);
}

/// With every micro-kernel that this processor can run.
void check_product(const std::vector<Array>& inputs, const Shape& shape, int threads = 1) {
  const Array& left = inputs[0];
  const Array& right = inputs[1];

  const auto reference = [&](const Shape& index) {
    const double left_zero = inputs[2].at(index);
    const double right_zero = inputs[3].at(index);
    double sum = 0;
    for (std::int64_t step = 0; step < left.shape().back(); ++step) {
      sum += (left.at(with_last(index, index[index.size() - 2], step)) - left_zero) *
             (right.at(with_last(index, step, index.back())) - right_zero);
    }
    return static_cast<double>(static_cast<std::int32_t>(static_cast<std::int64_t>(sum)));
  };

  const std::span micro_kernels = simd::integer_micro_kernels();
  const Array plain = multiply({&micro_kernels.back()}, inputs, shape, 1);
  EXPECT_TRUE(matches(plain, reference))
      << to_string(left.layout) << " times " << to_string(right.layout);

  for (const simd::IntegerMicroKernel& micro_kernel : micro_kernels) {
    EXPECT_TRUE(same_bits(multiply({&micro_kernel}, inputs, shape, threads), plain))
        << micro_kernel.name << ": " << to_string(left.layout) << " times "
        << to_string(right.layout);
  }
}

Array filled(const Shape& shape, DataType dtype, double value) {
  const Array one = Array::blank({}, dtype);
  one.set({}, value);
  return one.expand(shape);
}

TEST_P(IntegerMatMul, IsExactAtEveryEdgeOfATile) {
  // Rows of the lower limit are small.
  for (const double limit : {30, 256}) {
    for (const std::int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7}) {
      for (const std::int64_t depth : {0, 1, 4, 7, 9}) {
        for (const std::int64_t columns : {0, 1, 16, 17, 64, 65}) {
          check_product(
              {Array::random({rows, depth}, limit, uint8), bytes_of({depth, columns}, int8),
               Array::random({rows, 1}, limit, uint8), bytes_of({columns}, int8)},
              {rows, columns});
        }
      }
    }
  }
}

TEST_P(IntegerMatMul, IsExactAtEveryEdgeOfAMatrixUnitsSquare) {
  for (const std::int64_t rows : {16, 17, 33, 50}) {
    for (const auto& [depth, columns] : {std::pair(64, 33), {65, 49}, {130, 17}, {60, 80}}) {
      check_product({bytes_of({rows, depth}, int8), bytes_of({depth, columns}, int8),
                     bytes_of({}, int8), filled({}, int8, 0)},
                    {rows, columns});
    }
  }
}

TEST_P(IntegerMatMul, TakesEitherTypeOnEitherSide) {
  for (const DataType left : {int8, uint8}) {
    for (const DataType right : {int8, uint8}) {
      for (const std::int64_t depth : {63, 64, 133}) {
        for (const double limit : {30, 127}) {
          check_product({Array::random({5, depth}, limit, left), bytes_of({depth, 3}, right),
                         filled({}, left, 9), bytes_of({}, right)},
                        {5, 3});
        }
      }
    }
  }
}

TEST_P(IntegerMatMul, IsExactForOutliersOfAnyDensity) {
  constexpr std::int64_t rows = 40;
  constexpr std::int64_t depth = 150;

  // Each row has more outliers than the last, but for a few between them that have none.
  const Array left = Array::random({rows, depth}, 20, int8);
  const Array outliers = bytes_of({rows, depth}, int8);
  const Array chances = Array::random({rows, depth}, rows, uint8);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t step = 0; step < depth && row % 7 != 0; ++step) {
      if (chances.at({row, step}) < static_cast<double>(row)) {
        left.set({row, step}, outliers.at({row, step}));
      }
    }
  }

  for (const double zero_point : {0, -20}) {
    check_product(
        {left, bytes_of({depth, 18}, uint8), filled({}, int8, zero_point), bytes_of({18}, uint8)},
        {rows, 18});
  }
}

TEST_P(IntegerMatMul, IsExactForAFewOutliersAnywhere) {
  // So few that small sums split them, and do not widen the rows.
  constexpr std::int64_t rows = 67;
  constexpr std::int64_t depth = 203;

  for (const double zero_point : {0, 128, 255}) {
    for (const double weight : {0, 255}) {
      const Array left = Array::blank({rows, depth}, uint8);
      for_each_index(left.shape(), [&](const Shape& index) {
        const std::int64_t distance = index[1] - 3 * index[0];
        const bool is_outlier = distance >= 0 && distance <= index[0] % 5;
        left.set(index,
                 is_outlier ? (zero_point > 128 || index[0] % 7 == 0 ? 0 : 255) : zero_point);
      });

      for (const Array& right :
           {filled({depth, 19}, uint8, weight), bytes_of({depth, 19}, uint8)}) {
        check_product({left, right, filled({}, uint8, zero_point), filled({}, uint8, 3)},
                      {rows, 19});
      }
    }
  }
}

TEST_P(IntegerMatMul, DoesNotSaturateOnTheLargestProducts) {
  // Each row has two numbers within one turn of small sums, at every two places.
  for (const double zero_point : {0, 255}) {
    for (const double distance : {63, 64, 65, 94, 95, 96, 128, 158, 159, 255}) {
      const Array left = Array::of(std::vector<std::uint8_t>(std::size_t{64} * 72,
                                                             static_cast<std::uint8_t>(zero_point)))
                             .reshape({64, 72});
      for (std::int64_t row = 0; row < 64; ++row) {
        left.set({row, 8 + row / 8}, std::abs(zero_point - distance));
        left.set({row, 8 + row % 8}, std::abs(zero_point - distance));
      }
      check_product(
          {left, filled({72, 1}, uint8, 255), filled({}, uint8, zero_point), filled({}, uint8, 0)},
          {64, 1});
    }
  }
}

TEST_P(IntegerMatMul, DoesNotSaturateWhereOnlyPairsAreSmall) {
  // No four of the usual numbers are small. Every ninth row has two neighbours that may not be.
  constexpr std::int64_t rows = 75;
  constexpr std::int64_t depth = 203;

  for (const auto& [zero_point, usual] : {std::pair(0, 126), {255, 129}, {128, 65}, {128, 191}}) {
    for (const double outlier : {0, 64, 65, 127, 128, 190, 191, 192, 255}) {
      const Array left = Array::of(std::vector(rows * depth, static_cast<std::uint8_t>(usual)))
                             .reshape({rows, depth});
      for (std::int64_t row = 0; row < rows; row += 9) {
        left.set({row, depth - 2 - row}, outlier);
        left.set({row, depth - 1 - row}, outlier);
      }

      for (const Array& right : {filled({depth, 19}, uint8, 255), bytes_of({depth, 19}, uint8)}) {
        check_product({left, right, filled({}, uint8, zero_point), filled({}, uint8, 3)},
                      {rows, 19});
      }
    }
  }
}

TEST_P(IntegerMatMul, WrapsWhereASumOutgrowsItsType) {
  constexpr std::int64_t depth = 40'000;
  const Array left = Array::of(std::vector<std::uint8_t>(depth, 255)).reshape({1, depth});
  check_product({left, filled({depth, 1}, int8, -128), filled({}, uint8, 0), filled({}, int8, 127)},
                {1, 1});
}

TEST_P(IntegerMatMul, BroadcastsBatchesAndReadsStridedOperands) {
  check_product({bytes_of({2, 1, 3, 5}, uint8), bytes_of({4, 6, 5}, int8).permute({0, 2, 1}),
                 bytes_of({2, 1, 3, 1}, uint8), bytes_of({4, 1, 12}, int8).slice(2, 0, 6, 2)},
                {2, 4, 3, 6});
  check_product({bytes_of({3, 1, 5}, uint8), bytes_of({5, 6}, int8), bytes_of({}, uint8),
                 bytes_of({3, 1, 6}, int8)},
                {3, 1, 6});
}

TEST_P(IntegerMatMul, SharesRowsOrPanelsAmongThreads) {
  check_product({bytes_of({3, 45, 130}, uint8), bytes_of({130, 20}, int8),
                 bytes_of({3, 45, 1}, uint8), bytes_of({20}, int8)},
                {3, 45, 20}, 2);
  check_product({bytes_of({2, 900}, uint8), bytes_of({900, 600}, int8), bytes_of({}, uint8),
                 bytes_of({600}, int8)},
                {2, 600}, 2);
}

TEST_P(IntegerMatMul, GivesTheBitsOfASeparateEpilogue) {
  const Shape shape = {2, 27, 70};
  const std::vector<Array> own = {Array::random({2, 27, 9}, 100, uint8), bytes_of({9, 70}, int8),
                                  filled({}, uint8, 20), bytes_of({70}, int8)};

  const std::vector<PointwiseProgram> epilogues = {
      program_of(4, {{Function::multiply, float32, {0, 1}},
                     {Function::add, float32, {2, 4}},
                     {Function::add, float32, {5, 3}},
                     {Function::gelu, float32, {6}}}),
      program_of(4, {{Function::multiply, float32, {1, 0}}, {Function::add, float32, {4, 0}}}),
      program_of(4, {{Function::add, float32, {0, 3}}}),
  };

  for (const Shape& scale_shape : {Shape{}, Shape{70}, Shape{27, 1}, shape}) {
    const std::vector<Array> operands = {Array::random(scale_shape, 1e-4), Array::random({70}),
                                         Array::random(shape)};
    std::vector<Array> fused = own;
    fused.append_range(operands);

    for (const simd::IntegerMicroKernel& micro_kernel : simd::integer_micro_kernels()) {
      std::vector<Array> separate = operands;
      separate.insert(separate.begin(), multiply({&micro_kernel, float32}, own, shape, 1));

      const Array sums = multiply({&micro_kernel}, own, shape, 1);
      EXPECT_TRUE(matches(separate[0], [&](const Shape& index) { return sums.at(index); }));

      for (const PointwiseProgram& epilogue : epilogues) {
        EXPECT_TRUE(same_bits(multiply({&micro_kernel, float32, {epilogue}}, fused, shape, 1),
                              run<PointwiseKernel>(epilogue, separate, shape)));
      }
    }
  }
}

TEST_P(IntegerMatMul, NeedsNoSumsOfRowsForSymmetricWeights) {
  for (const DataType left : {int8, uint8}) {
    for (const auto& [right, zero_point] : {std::pair(int8, 0), {uint8, 128}, {uint8, 0}}) {
      check_product({bytes_of({113, 36}, left), bytes_of({36, 91}, right), bytes_of({}, left),
                     filled({}, right, zero_point)},
                    {113, 91});
    }
  }
}

TEST_P(IntegerMatMul, RequantizesWithTheBitsOfSeparateFunctions) {
  const Shape shape = {2, 29, 91};
  const std::vector<Array> own = {bytes_of({2, 29, 8}, uint8), bytes_of({8, 91}, int8),
                                  filled({}, uint8, 120), filled({}, int8, 0)};
  const simd::IntegerMicroKernel* micro_kernel = simd::integer_micro_kernels().data();
  const Array sums = multiply({micro_kernel, float32}, own, shape, 1);

  // Many results are ties, and some columns saturate or are not numbers.
  const Array multipliers = Array::random({91}, 1e-2);
  std::int64_t column = 0;
  for (const double special : {0.5, 0x1p-8, 0.0, 1e30, -1e30, infinity, not_a_number}) {
    multipliers.set({column++}, special);
  }

  for (const DataType bytes : {int8, uint8}) {
    const Instruction scaling{Function::multiply, float32, {0, 1}};
    const auto quantize = [&](std::uint8_t source) {
      return Instruction{Function::quantize, bytes, {source, 2, 3}};
    };
    const auto dequantize = [&](std::uint8_t source) {
      return Instruction{Function::dequantize, float32, {source, 2, 3}};
    };
    const std::vector<std::vector<Instruction>> epilogues = {
        {scaling, quantize(5)},
        {scaling, quantize(5), dequantize(6)},
        {dequantize(4),
         scaling,
         quantize(6),
         dequantize(7),
         {Function::add, float32, {5, 8}},
         quantize(9)},
        {scaling,
         {Function::sigmoid, float32, {5}},
         {Function::multiply, float32, {5, 6}},
         quantize(7)},

        // What the post-ops leave begins with floats or bytes, and ends in either.
        {scaling, {Function::erf, float32, {5}}, quantize(6)},
        {scaling, quantize(5), {Function::bitwise_xor, bytes, {6, 4}}},
        {scaling, quantize(5), {Function::cast, float32, {6}}},
    };

    for (const double scale : {1.0, 0.3}) {
      const std::vector<Array> operands = {multipliers, filled({}, float32, scale),
                                           filled({}, float32, bytes == int8 ? -7 : 101),
                                           bytes_of(shape, bytes)};
      std::vector<Array> fused = own;
      fused.append_range(operands);
      std::vector<Array> separate = operands;
      separate.insert(separate.begin(), sums);

      for (const auto& instructions : epilogues) {
        const PointwiseProgram epilogue = program_of(5, instructions);
        const DataType dtype = instructions.back().dtype;
        EXPECT_TRUE(same_bits(multiply({micro_kernel, dtype, {epilogue}}, fused, shape, 1),
                              run<PointwiseKernel>(epilogue, separate, shape, 1, dtype)));
      }
    }
  }
}

/// What quantized networks have. The inputs after the sums are the multipliers, the biases, one,
/// the zero point, the residual, its scale, and two bounds.
std::vector<std::vector<Instruction>> requantizations(DataType bytes) {
  const Instruction scaling{Function::multiply, float32, {0, 1}};
  const Instruction shift{Function::add, float32, {9, 2}};
  const auto quantize = [&](std::uint8_t source) {
    return Instruction{Function::quantize, bytes, {source, 3, 4}};
  };
  const auto dequantize = [&](std::uint8_t source) {
    return Instruction{Function::dequantize, float32, {source, 6, 4}};
  };

  return {
      {scaling, quantize(9)},
      {scaling, shift, quantize(10)},
      {scaling, shift, {Function::relu, float32, {10}}, quantize(11)},
      {scaling,
       shift,
       {Function::maximum, float32, {10, 7}},
       {Function::minimum, float32, {11, 8}},
       quantize(12)},
      {scaling,
       shift,
       {Function::maximum, float32, {10, 8}},
       {Function::minimum, float32, {11, 7}},
       quantize(12)},
      {scaling, shift, dequantize(5), {Function::add, float32, {10, 11}}, quantize(12)},
      {scaling,
       shift,
       quantize(10),
       dequantize(11),
       dequantize(5),
       {Function::add, float32, {12, 13}},
       quantize(14)},
  };
}

TEST_P(IntegerMatMul, RequantizesInItsOwnLoopsWithTheSameBits) {
  const simd::IntegerMicroKernel* micro_kernel = simd::integer_micro_kernels().data();

  for (const Shape& shape : {Shape{101, 3}, {101, 16}, {51, 24}, {30, 107}, {98, 90}, {7, 160}}) {
    const std::int64_t columns = shape[1];

    // Deeper products finish more of their rows as they go, if their weights are symmetric.
    const std::int64_t depth = shape[0] > 100 ? 8 : shape[0] + 2;
    const std::vector<Array> own = {
        bytes_of({shape[0], depth}, uint8), bytes_of({depth, columns}, int8),
        filled({}, uint8, 120), columns == 160 ? bytes_of({columns}, int8) : filled({}, int8, 0)};

    // The first column is full of ties, and the second saturates.
    const Array multipliers = Array::random({columns}, 2e-3);
    const Array biases = Array::random({columns}, 50);
    multipliers.set({0}, 0x1p-8);
    biases.set({0}, 0);
    multipliers.set({1}, 0.4);
    biases.set({2}, -1e8);

    for (const auto& [bytes, zero_point] : {std::pair(int8, -7), {uint8, 101}, {uint8, 0}}) {
      const std::vector<Array> operands = {multipliers,
                                           biases,
                                           filled({}, float32, 1),
                                           filled({}, float32, zero_point),
                                           bytes_of(shape, bytes),
                                           filled({}, float32, 0.75),
                                           filled({}, float32, -20.5),
                                           filled({}, float32, 61.5)};
      std::vector<Array> fused = own;
      fused.append_range(operands);
      std::vector<Array> separate = operands;
      separate.insert(separate.begin(), multiply({micro_kernel, float32}, own, shape, 1));

      for (const auto& instructions : requantizations(bytes)) {
        const PointwiseProgram epilogue = program_of(9, instructions);
        EXPECT_TRUE(same_bits(multiply({micro_kernel, bytes, {epilogue}}, fused, shape, 1),
                              run<PointwiseKernel>(epilogue, separate, shape, 1, bytes)));
      }
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
