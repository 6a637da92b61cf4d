#include "cpu/gemm/formats/quantized_rows.h"

#include <cmath>

#include "base/elements.h"
#include "cpu/gemm/matmul.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(QuantizedRows);

struct PackingFor : PackIntegersKernel {
  PackingFor(const simd::IntegerMicroKernel& micro_kernel, const Operands& operands)
      : PackIntegersKernel({}, operands, micro_kernel) {}
};

struct MatMulFor : MatMulKernel<QuantizedRowsGemmFormat> {
  MatMulFor(const simd::IntegerMicroKernel& micro_kernel, const Operands& operands)
      : MatMulKernel({operands.input(0).shape[1], operands.output().shape[1], micro_kernel}, {},
                     operands) {}
};

Array quantize_and_multiply(const simd::IntegerMicroKernel& micro_kernel, const Array& left,
                            const Array& right, int threads = 1) {
  const Extent extent{right.shape()[0], right.shape()[1]};
  const Array bytes = Array::blank(right.shape(), DataType::int8);
  const Array equalizers = Array::blank({extent.rows});
  const Array scales = Array::blank({extent.columns});

  const auto floats_of = [](const Array& array) { return reinterpret_cast<float*>(array.data()); };
  simd::row_quantizer().quantize_weights(extent, floats_of(right), floats_of(equalizers),
                                         floats_of(scales),
                                         reinterpret_cast<std::int8_t*>(bytes.data()));

  const Array packed = run<PackingFor>(micro_kernel, {bytes}, bytes.shape());
  return run<MatMulFor>(micro_kernel, {left, packed, equalizers, scales},
                        {left.shape()[0], extent.columns}, threads);
}

/// Rounding a uniform operand to 8 bits moves a sum by 1/254 of the root of its squared terms, as a
/// standard deviation. This allows six times that of both operands together.
void check_quantized(const Array& left, const Array& right) {
  const std::span micro_kernels = simd::integer_micro_kernels();
  const Array result = quantize_and_multiply(micro_kernels.back(), left, right);
  const std::int64_t depth = left.shape()[1];

  for_each_index(result.shape(), [&](const Shape& index) {
    double sum = 0;
    double squares = 0;
    for (std::int64_t step = 0; step < depth; ++step) {
      const double term = left.at({index[0], step}) * right.at({step, index[1]});
      sum += term;
      squares += term * term;
    }
    ASSERT_NEAR(result.at(index), sum, 6 * std::sqrt(2 * squares) / 254);
  });

  for (const simd::IntegerMicroKernel& micro_kernel : micro_kernels) {
    EXPECT_TRUE(same_bits(quantize_and_multiply(micro_kernel, left, right, 2), result));
    EXPECT_TRUE(same_bits(quantize_and_multiply(micro_kernel, left.slice(0, 2, 1), right),
                          result.slice(0, 2, 1)));
  }
}

TEST_P(QuantizedRows, IsNearTheProductAtEveryEdge) {
  for (const std::int64_t depth : {127, 128, 197}) {
    for (const std::int64_t columns : {32, 37, 91}) {
      check_quantized(Array::random({7, depth}), Array::random({depth, columns}));
    }
  }
  check_quantized(Array::random({150, 140}).slice(1, 3, 130), Array::random({130, 33}));
}

TEST_P(QuantizedRows, FollowsEachRowsOwnSize) {
  const Array left = Array::random({5, 130});
  const std::array factors = {0.0, 1e-30, 1e30, 1.0, -3.0};
  for_each_index(left.shape(), [&](const Shape& index) {
    left.set(index, left.at(index) * factors.at(index[0]));
  });
  check_quantized(left, Array::random({130, 40}));
}

TEST_P(QuantizedRows, KeepsSmallNumbersBesideOutliers) {
  const Array left = Array::random({120, 300});
  const Array right = Array::random({300, 40});

  // Half of the columns see the outliers, which would leave the others 2 bits.
  for (const std::int64_t step : {0, 77, 299}) {
    for (std::int64_t row = 0; row < 120; ++row) {
      left.set({row, step}, row % 3 == 0 ? 0.5 : 40.0 * static_cast<double>(row % 2 * 2 - 1));
    }
    for (std::int64_t column = 0; column < 40; ++column) {
      right.set({step, column}, column % 2 == 0 ? 0 : 0.8);
    }
  }
  check_quantized(left, right);
}

TEST_P(QuantizedRows, GivesNanOnlyForRowsThatAreNotFinite) {
  const Array left = Array::random({3, 40});
  left.set({0, 39}, infinity);
  left.set({2, 0}, not_a_number);

  const Array result =
      quantize_and_multiply(simd::integer_micro_kernels()[0], left, Array::random({40, 33}));
  for_each_index(result.shape(), [&](const Shape& index) {
    EXPECT_EQ(std::isnan(result.at(index)), index[0] != 1);
  });
}

}  // namespace
}  // namespace headrace::cpu::testing
