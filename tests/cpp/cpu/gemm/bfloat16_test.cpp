// Each way to multiply bfloat16 operands, and the kernels that use the fastest.

#include <algorithm>
#include <cmath>

#include "cpu/attention/attention.h"
#include "cpu/gemm/matmul.h"
#include "cpu/gemm/microkernels/matrix_unit.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

constexpr DataType bfloat16 = DataType::bfloat16;

SUITE_ON_EACH_TARGET(RoundedProducts);

/// The product of the rounded operands, to within the rounding of float32 sums.
::testing::AssertionResult is_product(const Array& result, const Array& left, const Array& right) {
  const std::int64_t depth = left.shape().back();
  const auto dot = [&](const Shape& index) {
    double sum = 0;
    for (std::int64_t step = 0; step < depth; ++step) {
      sum += rounded(left.at({index[0], step}), bfloat16) *
             rounded(right.at({step, index[1]}), bfloat16);
    }
    return sum;
  };
  return matches(result, dot, {epsilon, epsilon * static_cast<double>(depth)});
}

Array multiply_with(const simd::MicroKernel& micro_kernel, const Array& left, const Array& right) {
  const Extent extent{left.shape()[0], left.shape()[1]};
  const std::int64_t columns = right.shape()[1];
  const Panels panels(extent.columns, columns, micro_kernel);

  const MacroKernel kernel{FloatGemmFormat(panels)};
  const auto floats_of = [](const Array& array) { return reinterpret_cast<float*>(array.data()); };
  const std::shared_ptr packed = guarded_memory(panels.byte_count());
  const std::shared_ptr scratch = guarded_memory(kernel.scratch_bytes(extent.rows));
  Array result = Array::blank({extent.rows, columns});

  for (std::int64_t panel = 0; panel < panels.count(); ++panel) {
    panels.pack(panel, float_tile(floats_of(right), columns), packed.get());
  }

  const MatrixUnit matrix_unit(micro_kernel.uses_matrix_unit);
  kernel.multiply({.rows = extent.rows,
                   .panels = kernel.all_panels(),
                   .result = float_tile(floats_of(result), columns),
                   .scratch = scratch.get()},
                  packed.get(), floats_of(left), extent.columns);
  return result;
}

/// `inputs` are the left operand, the right one before packing, and the epilogue's.
Array multiply(std::vector<Array> inputs, const PointwiseProgram& epilogue = {}, int threads = 1) {
  const Shape shape = {inputs[0].shape()[0], inputs[1].shape()[1]};
  inputs[1] =
      run<PackMatrixKernel>(PackParameters(), {inputs[1]}, inputs[1].shape(), threads, bfloat16);
  return run<MatMulKernel<FloatGemmFormat>>(MatMulParameters{epilogue}, inputs, shape, threads);
}

TEST_P(RoundedProducts, EachMicroKernelIsRightAroundItsTile) {
  for (const simd::MicroKernel& micro_kernel : simd::bfloat16_micro_kernels()) {
    for (const std::int64_t rows : {1, 5, 7, 16, 17, 33, 49}) {
      for (const std::int64_t columns : {1, 16, 17, 33, 67}) {
        for (const std::int64_t depth : {1, 2, 32, 33, 67}) {
          const Array left = Array::random({rows, depth});
          const Array right = Array::random({depth, columns});
          ASSERT_TRUE(is_product(multiply_with(micro_kernel, left, right), left, right))
              << micro_kernel.name;
        }
      }
    }
  }
}

TEST_P(RoundedProducts, EachMicroKernelRoundsToNearestEven) {
  constexpr float unit = 0x1p-7F;
  const std::vector<float> given = {1 + unit / 2, 1 + 3 * unit / 2, -1 - unit * 0.51F, 2 - unit / 4,
                                    std::numeric_limits<float>::max()};
  const std::vector<float> nearest = {1, 1 + 2 * unit, -1 - unit, 2,
                                      std::numeric_limits<float>::infinity()};
  const Array one = Array::of<float>({1}).reshape({1, 1});

  for (const simd::MicroKernel& micro_kernel : simd::bfloat16_micro_kernels()) {
    const Array numbers = Array::of(given);
    EXPECT_EQ(multiply_with(micro_kernel, numbers.reshape({5, 1}), one).values<float>(), nearest);
    EXPECT_EQ(multiply_with(micro_kernel, one, numbers.reshape({1, 5})).values<float>(), nearest);
  }
}

TEST_P(RoundedProducts, EachMicroKernelKeepsInfinitiesAndNanInTheirRowsAndColumns) {
  const Array left = Array::random({8, 35});
  const Array right = Array::random({35, 21});
  left.set({1, 34}, infinity);
  left.set({7, 8}, not_a_number);
  left.set({3, 4}, 0);
  right.set({4, 20}, -infinity);
  right.set({34, 2}, not_a_number);

  for (const simd::MicroKernel& micro_kernel : simd::bfloat16_micro_kernels()) {
    EXPECT_TRUE(is_product(multiply_with(micro_kernel, left, right), left, right))
        << micro_kernel.name;
  }
}

TEST_P(RoundedProducts, MatMulIsRightAroundItsBlocks) {
  for (const std::int64_t depth : {0, 1023, 1024, 1025, 3077}) {
    for (const std::int64_t rows : {0, 2, 7}) {
      const Array left = Array::random({rows, depth});
      const Array right = Array::random({35, depth}).permute({1, 0});
      ASSERT_TRUE(is_product(multiply({left, right}), left, right));
    }
  }

  const Array left = Array::random({601, 140}).slice(1, 3, 130);
  const Array right = Array::random({130, 3});
  EXPECT_TRUE(is_product(multiply({left, right}), left, right));
}

TEST_P(RoundedProducts, MatMulGivesARowTheSameBitsInAnyCompany) {
  const auto epilogue =
      program_of(2, {{Function::add, float32, {0, 1}}, {Function::gelu, float32, {2}}});
  const Array left = Array::random({211, 1100});
  const Array right = Array::random({1100, 150});
  const Array bias = Array::random({150});
  const Array whole = multiply({left, right, bias}, epilogue);

  for (const int threads : {1, 2, 8}) {
    for (const std::int64_t rows : {1, 5, 50, 208}) {
      EXPECT_TRUE(same_bits(multiply({left.slice(0, 3, rows), right, bias}, epilogue, threads),
                            whole.slice(0, 3, rows)));
    }
  }
}

TEST_P(RoundedProducts, AttentionIsNearFloat32AndHasTheSameBitsInAnyCompany) {
  const AttentionParameters exact{.scale = 0.25F};
  const AttentionParameters parameters{.scale = 0.25F, .precision = bfloat16};

  for (const std::int64_t keys : {1, 31, 32, 77}) {
    std::vector inputs = {Array::random({3, 70, 40}), Array::random({3, keys, 40}),
                          Array::random({3, keys, 19})};
    const Array expected = run<AttentionKernel>(exact, inputs, {3, 70, 19});
    const Array whole = run<AttentionKernel>(parameters, inputs, {3, 70, 19});

    // A result is a mean of values below 1, and they and their weights have 8 bits.
    EXPECT_TRUE(
        matches(whole, [&](const Shape& index) { return expected.at(index); }, {0, 0x1p-7}));
    EXPECT_FALSE(same_bits(whole, expected));
    EXPECT_TRUE(same_bits(run<AttentionKernel>(parameters, inputs, {3, 70, 19}, 2), whole));

    inputs[0] = inputs[0].slice(1, 9, 1);
    EXPECT_TRUE(
        same_bits(run<AttentionKernel>(parameters, inputs, {3, 1, 19}), whole.slice(1, 9, 1)));
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
