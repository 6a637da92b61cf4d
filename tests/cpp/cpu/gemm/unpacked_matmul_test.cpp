#include "cpu/unpacked/unpacked_matmul.h"

#include "cpu/unpacked/double_matmul.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(UnpackedMatMul);

/// A stack of matrices whose rows are dense, whose columns are, and neither.
std::vector<Array> in_each_layout(std::int64_t count, std::int64_t depth, std::int64_t columns,
                                  DataType dtype) {
  return {Array::random({count, depth, columns}, 1, dtype),
          Array::random({count, columns, depth}, 1, dtype).permute({0, 2, 1}),
          Array::random({count, depth, 2 * columns}, 1, dtype).slice(2, 0, columns, 2)};
}

TEST_P(UnpackedMatMul, HasTheBitsOfThePackedProduct) {
  const MatMulParameters biased{
      program_of(2, {{Function::add, float32, {0, 1}}, {Function::tanh, float32, {2}}})};

  for (const std::int64_t rows : {0, 1, 4, 5, 70}) {
    for (const auto& [depth, columns] :
         {std::pair(0, 3), {1, 1}, {1, 9}, {7, 0}, {33, 17}, {1100, 1}, {530, 67}, {9, 1100}}) {
      for (const std::int64_t matrices : {1, 2}) {
        const Shape shape = {2, rows, columns};
        const Array left = Array::random({2, rows, depth}, 0.1);
        const Array bias = Array::random({columns});

        for (const Array& right : in_each_layout(matrices, depth, columns, float32)) {
          const Array packed = run<PackMatrixKernel>(PackParameters(), {right}, right.shape());
          ASSERT_TRUE(
              same_bits(run<UnpackedMatMulKernel>(biased, {left, right, bias}, shape, 3),
                        run<MatMulKernel<FloatGemmFormat>>(biased, {left, packed, bias}, shape)))
              << to_string(left.layout) << " by " << to_string(right.layout);
        }
      }
    }
  }
}

TEST_P(UnpackedMatMul, OfDoublesIsRightAndGivesARowTheSameBitsAlone) {
  constexpr DataType float64 = DataType::float64;

  for (const auto& [rows, depth, columns] : {std::array{0, 2, 3},
                                             {3, 0, 5},
                                             {2, 3, 0},
                                             {1, 1, 1},
                                             {4, 131, 9},
                                             {5, 9, 33},
                                             {13, 260, 7},
                                             {7, 5, 300},
                                             {200, 3, 65}}) {
    const Array left = Array::random({2, rows, depth}, 1, float64);

    for (const Array& right : in_each_layout(2, depth, columns, float64)) {
      const Array product =
          run<DoubleMatMulKernel>(NoParameters(), {left, right}, {2, rows, columns}, 3, float64);
      const auto reference = [&](const Shape& index) {
        double sum = 0;
        for (std::int64_t step = 0; step < left.shape()[2]; ++step) {
          sum += left.at({index[0], index[1], step}) * right.at({index[0], step, index[2]});
        }
        return sum;
      };
      ASSERT_TRUE(matches(product, reference, {0, 1e-13}));

      if (rows > 0) {
        const Array alone = run<DoubleMatMulKernel>(
            NoParameters(), {left.slice(1, rows - 1, 1), right}, {2, 1, columns}, 1, float64);
        ASSERT_TRUE(same_bits(alone, product.slice(1, rows - 1, 1)));
      }
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
