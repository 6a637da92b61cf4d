#include "cpu/gemm/formats/nbits.h"
#include "cpu/gemm/matmul.h"

#include "cpu/pointwise/pointwise.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(NBitsMatMul);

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
    zero_points_ = Array::random({columns, blocks}, levels, DataType::uint8);
    packed_ = run<PackBlocksKernel>(format, {numbers_, scales_, zero_points_},
                                    {columns, blocks * format.bytes_per_block()}, 2);
  }

  float at(std::int64_t step, std::int64_t column) const {
    const std::int64_t bit = step * format_.bits;
    const int number =
        static_cast<int>(numbers_.at({column, bit / 8})) >> bit % 8 & ((1 << format_.bits) - 1);
    const Shape block = {column, step / format_.block_size};
    return static_cast<float>((number - zero_points_.at(block)) * scales_.at(block));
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

  for (const std::int64_t bits : {2, 4, 8}) {
    const Weights weights({bits, 32}, depth, 67);
    EXPECT_TRUE(matches(weights.multiply({identity}),
                        [&](const Shape& index) { return weights.at(index[0], index[1]); }));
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
