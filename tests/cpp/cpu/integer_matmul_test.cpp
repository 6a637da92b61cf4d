#include "cpu/integer_matmul.h"

#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(IntegerMatMul);

void check_product(const Array& left, const Array& right, const Shape& shape, int threads = 1) {
  const Array packed =
      run<PackIntegersKernel>(NoParameters(), {right}, right.shape(), threads, DataType::int8);
  const Array result =
      run<IntegerMatMulKernel>(NoParameters(), {left, packed}, shape, threads, DataType::int32);

  EXPECT_TRUE(matches(result,
                      [&](const Shape& index) {
                        double sum = 0;
                        for (std::int64_t step = 0; step < left.shape().back(); ++step) {
                          sum += left.at(with_last(index, index[index.size() - 2], step)) *
                                 right.at(with_last(index, step, index.back()));
                        }
                        return sum;
                      }))
      << to_string(left.shape()) << " times " << to_string(right.shape());
}

Array rows_of(const Shape& shape) {
  return Array::random(shape, 255, DataType::int16);
}

Array weights_of(const Shape& shape) {
  return Array::random(shape, 127, DataType::int8);
}

TEST_P(IntegerMatMul, IsExactAtEveryEdgeOfATile) {
  for (const std::int64_t rows : {0, 1, 4, 7}) {
    for (const std::int64_t depth : {0, 1, 2, 9}) {
      for (const std::int64_t columns : {0, 1, 16, 17, 65}) {
        check_product(rows_of({rows, depth}), weights_of({depth, columns}), {rows, columns});
      }
    }
  }
}

TEST_P(IntegerMatMul, DoesNotSaturateOnTheLargestProducts) {
  const Array left = Array::of(std::vector<std::int16_t>(600, -255)).reshape({1, 600});
  const Array right = Array::of<std::int8_t>({-128}).expand({600, 3});
  check_product(left, right, {1, 3});
}

TEST_P(IntegerMatMul, BroadcastsBatchesAndReadsStridedWeights) {
  check_product(rows_of({2, 1, 3, 5}), weights_of({4, 6, 5}).permute({0, 2, 1}), {2, 4, 3, 6});
  check_product(rows_of({3, 45, 130}), weights_of({130, 20}), {3, 45, 20}, 2);
}

}  // namespace
}  // namespace headrace::cpu::testing
