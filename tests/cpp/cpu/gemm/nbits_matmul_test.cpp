#include "cpu/gemm/formats/nbits.h"
#include "cpu/gemm/formats/nbits_dots.h"
#include "cpu/gemm/matmul.h"

#include <cmath>

#include "base/elements.h"
#include "cpu/gemm/nbits_gather.h"
#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(NBitsMatMul);

const std::vector<BlockFormat> varied_formats = {{2, 32},
                                                 {2, 64, false},
                                                 {4, 32},
                                                 {4, 32, false, DataType::bfloat16},
                                                 {4, 128, true, DataType::float16},
                                                 {8, 32, false},
                                                 {8, 64, true, DataType::bfloat16}};

struct DotsChoice {
  const simd::NBitsDots* micro_kernel;
  NBitsMatMulParameters parameters;
};

struct ChosenDots : MatMulKernel<NBitsDotsGemmFormat> {
  ChosenDots(const DotsChoice& choice, const Operands& operands)
      : MatMulKernel({choice.parameters.format, operands.input(0).shape.back(),
                      operands.output().shape.back(), *choice.micro_kernel},
                     choice.parameters.epilogue, operands) {}
};

/// Random, and below 1 in size.
class Weights {
 public:
  Weights(const BlockFormat& format, std::int64_t depth, std::int64_t columns)
      : format_(format), columns_(columns) {
    const std::int64_t blocks = divide_up(depth, format.block_size);
    const double levels = 1 << format.bits;

    numbers_ = Array::random({columns, blocks * format.block_size * format.bits / 8}, 256,
                             DataType::uint8);
    scales_ = Array::random({blocks, columns}, 1 / levels).permute({1, 0});
    for_each_index(scales_.shape(), [&](const Shape& index) {
      const double steps = format.scale_type == float32 ? 0x1p60 : 128 * levels;
      scales_.set(index, std::nearbyint(scales_.at(index) * steps) / steps);
    });

    std::vector<Array> inputs = {numbers_, scales_};
    if (format.has_zero_points) {
      zero_points_ = inputs.emplace_back(Array::random({columns, blocks}, levels, DataType::uint8));
    }
    packed_ =
        run<PackBlocksKernel>(format, inputs, {columns, blocks * format.bytes_per_block()}, 2);
  }

  float at(std::int64_t step, std::int64_t column) const {
    const std::int64_t bit = step * format_.bits;
    const int number =
        static_cast<int>(numbers_.at({column, bit / 8})) >> bit % 8 & ((1 << format_.bits) - 1);
    const Shape block = {column, step / format_.block_size};
    const double zero_point =
        format_.has_zero_points ? zero_points_.at(block) : 1 << (format_.bits - 1);
    return static_cast<float>((number - zero_point) * scales_.at(block));
  }

  /// `inputs` are the left operand and the epilogue's.
  Array multiply(std::vector<Array> inputs, const PointwiseProgram& epilogue = {},
                 int threads = 1) const {
    Shape shape = inputs[0].shape();
    shape.back() = columns_;
    inputs.insert(inputs.begin() + 1, packed_);
    return run<MatMulKernel<NBitsGemmFormat>>(NBitsMatMulParameters{format_, epilogue}, inputs,
                                              shape, threads);
  }

  Array multiply_by_dots(const simd::NBitsDots& micro_kernel, std::vector<Array> inputs,
                         const PointwiseProgram& epilogue = {}, int threads = 1) const {
    const Shape shape = {inputs[0].shape()[0], columns_};
    inputs.insert(inputs.begin() + 1, packed_);
    return run<ChosenDots>(DotsChoice{&micro_kernel, {format_, epilogue}}, inputs, shape, threads);
  }

  Array gather(const Array& indices, std::int64_t depth) const {
    return run<NBitsGatherKernel>(NBitsGatherParameters{format_, columns_}, {packed_, indices},
                                  {indices.shape()[0], depth});
  }

 private:
  BlockFormat format_;
  std::int64_t columns_;
  Array numbers_;
  Array scales_;
  Array zero_points_;
  Array packed_;
};

::testing::AssertionResult multiplies(const BlockFormat& format, std::int64_t rows,
                                      std::int64_t depth, std::int64_t columns) {
  const Array left = Array::random({rows, depth});
  const Weights weights(format, depth, columns);

  const auto dot = [&](const Shape& index) {
    double sum = 0;
    for (std::int64_t step = 0; step < depth; ++step) {
      sum += left.at({index[0], step}) * weights.at(step, index[1]);
    }
    return sum;
  };
  return matches(weights.multiply({left}), dot, {epsilon, epsilon * static_cast<double>(depth)})
         << " for " << rows << " x " << depth << " x " << columns << " in " << format.bits
         << " bits";
}

TEST_P(NBitsMatMul, DequantizesExactly) {
  constexpr std::int64_t depth = 70;
  const Array identity = Array::random({depth, depth}, 0);
  for (std::int64_t step = 0; step < depth; ++step) {
    identity.set({step, step}, 1);
  }

  for (const BlockFormat& format : varied_formats) {
    const Weights weights(format, depth, 67);
    EXPECT_TRUE(matches(weights.multiply({identity}),
                        [&](const Shape& index) { return weights.at(index[0], index[1]); }));
  }
}

TEST_P(NBitsMatMul, GathersColumnsOfItsWeights) {
  const std::vector<std::int32_t> indices = {0, 66, -1, 64, 17, -67};

  for (const BlockFormat& format : varied_formats) {
    const Weights weights(format, 128, 67);
    EXPECT_TRUE(matches(weights.gather(Array::of(indices), 128), [&](const Shape& index) {
      return weights.at(index[1], (indices[index[0]] + 67) % 67);
    }));
    EXPECT_THROW(weights.gather(Array::of<std::int64_t>({67}), 128), InputError);
  }
}

/// Each block as its bytes have it.
Array quantized_by_blocks(const Array& rows) {
  const std::int64_t depth = rows.shape()[1];
  Array result = Array::blank(rows.shape());

  for_each_index(rows.shape(), [&](const Shape& index) {
    const std::int64_t first = index[1] - index[1] % quantized_row_block;
    float largest = 1e-30F;
    for (std::int64_t step = first; step < std::min(first + quantized_row_block, depth); ++step) {
      largest = std::max(largest, std::abs(static_cast<float>(rows.at({index[0], step}))));
    }
    result.set(index, std::nearbyint(static_cast<float>(rows.at(index)) * (127 / largest)) *
                          (largest / 127.0));
  });
  return result;
}

TEST_P(NBitsMatMul, MultipliesTheBytesOfEachBlockOfARow) {
  for (const BlockFormat& format : varied_formats) {
    for (const Shape& sizes :
         {Shape{1, 32, 64}, {2, 0, 3}, {3, 7, 17}, {4, 161, 65}, {11, 130, 33}}) {
      // Silence, a constant, which fills the sums of 16 bits, and an outlier.
      const Array left = Array::random({sizes[0], sizes[1]});
      for (std::int64_t step = 0; sizes[0] > 3 && step < 96; ++step) {
        left.set({1, step}, step < 32 ? 0 : step < 64 ? -1 : 1);
        left.set({2, 70}, 20);
      }

      const Weights weights(format, sizes[1], sizes[2]);
      const Array expected = weights.multiply({quantized_by_blocks(left)});

      for (const simd::NBitsDots& micro_kernel : simd::nbits_dots()) {
        EXPECT_TRUE(matches(weights.multiply_by_dots(micro_kernel, {left}),
                            [&](const Shape& index) { return expected.at(index); },
                            {4 * epsilon, epsilon * static_cast<double>(sizes[1])}))
            << format.bits << " bits, " << to_string(sizes);
      }
    }
  }
}

TEST_P(NBitsMatMul, QuantizesARowByItself) {
  const Array left = Array::random({130, 200});
  left.set({7, 199}, infinity);
  left.set({8, 0}, not_a_number);

  const Weights weights({4, 32}, 200, 130);
  const Array bias = Array::random({130});
  const PointwiseProgram epilogue = program_of(2, {{Function::add, float32, {0, 1}}});

  for (const simd::NBitsDots& micro_kernel : simd::nbits_dots()) {
    const Array all = weights.multiply_by_dots(simd::nbits_dots().back(), {left});
    EXPECT_TRUE(matches(all.slice(0, 7, 2), [](const Shape&) { return not_a_number; }));

    for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 7, 121}) {
      EXPECT_TRUE(same_bits(
          weights.multiply_by_dots(micro_kernel, {left.slice(0, 9, rows), bias}, epilogue, 2),
          run<PointwiseKernel>(epilogue, {all.slice(0, 9, rows), bias}, {rows, 130})));
    }
  }
}

TEST_P(NBitsMatMul, IsRightAroundItsTile) {
  for (const std::int64_t rows : {0, 1, 2, 3, 4, 5, 7}) {
    for (const std::int64_t columns : {0, 1, 15, 16, 17, 64, 65}) {
      for (const std::int64_t depth : {0, 1, 8, 17}) {
        ASSERT_TRUE(multiplies({4, 16}, rows, depth, columns));
      }
    }
  }
}

TEST_P(NBitsMatMul, IsRightAroundItsBlocksAndPasses) {
  for (const BlockFormat format : {BlockFormat{2, 16}, {4, 32}, {4, 1024}, {8, 4}, {8, 128}}) {
    for (const std::int64_t depth : {31, 32, 33, 512, 513, 1030}) {
      EXPECT_TRUE(multiplies(format, 1, depth, 3));
      EXPECT_TRUE(multiplies(format, 5, depth, 3));
    }
  }
}

TEST_P(NBitsMatMul, GivesARowTheSameBitsInAnyBatchAndOnAnyThreads) {
  const Array left = Array::random({330, 600});
  const Weights weights({4, 32}, 600, 130);
  const Array all = weights.multiply({left});

  for (const std::int64_t rows : {1, 2, 3, 4, 5, 30, 329}) {
    EXPECT_TRUE(
        same_bits(weights.multiply({left.slice(0, 1, rows)}, {}, 2), all.slice(0, 1, rows)));
  }
}

TEST_P(NBitsMatMul, GivesTheBitsOfASeparateEpilogue) {
  const Weights weights({4, 32}, 520, 70);
  const PointwiseProgram epilogue = program_of(3, {{Function::add, float32, {0, 1}},
                                                   {Function::add, float32, {3, 2}},
                                                   {Function::gelu, float32, {4}}});

  for (const Shape& rows : {Shape{520}, Shape{3, 520}, Shape{2, 15, 520}}) {
    const Array left = Array::random(rows);
    const Array product = weights.multiply({left});
    const Array bias = Array::random({70});
    const Array residual = Array::random(product.shape());

    EXPECT_TRUE(
        same_bits(weights.multiply({left, bias, residual}, epilogue),
                  run<PointwiseKernel>(epilogue, {product, bias, residual}, product.shape())));
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
