#include "cpu/movement/ragged_rows.h"

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/matmul.h"
#include "cpu/movement/concatenate.h"
#include "cpu/movement/copy.h"
#include "cpu/movement/gather.h"
#include "cpu/pointwise/pointwise.h"
#include "cpu/reduce/normalize.h"
#include "cpu/reduce/reduce.h"
#include "harness.h"
#include "masks.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(LiveRows);

TEST_P(LiveRows, ArePackedInOrderAndPutBackBetweenZeros) {
  const Array live = mask_of({"11100", "00000", "00111", "10101", "11111"});
  const Array table = find_rows(live);

  for (const Array& tensor :
       {Array::random({5, 5, 7}), Array::random({7, 5, 5}).permute({2, 1, 0}),
        Array::random({1, 5, 3000}).expand({5, 5, 3000}),
        Array::random({5, 5, 1}, 1e9, DataType::int64), bytes_of({5, 5, 3}, DataType::uint8)}) {
    const DataType dtype = tensor.layout.dtype;
    const Array packed =
        run<PackRowsKernel>(NoParameters(), {tensor, table}, tensor.shape(), 2, dtype);
    const Array rows = packed.reshape({25, tensor.shape()[2]});

    std::int64_t row = 0;
    for_each_index(live.shape(), [&](const Shape& index) {
      if (live.at(index) != 0) {
        EXPECT_TRUE(
            same_bits(rows.slice(0, row++, 1), tensor.slice(0, index[0], 1).slice(1, index[1], 1)));
      }
    });

    EXPECT_TRUE(matches(
        run<UnpackRowsKernel>(NoParameters(), {packed, table}, tensor.shape(), 2, dtype),
        [&](const Shape& index) { return live.at({index[0], index[1]}) * tensor.at(index); }));
  }
}

constexpr std::int64_t capacity = 400;

/// The live rows must have the bits that they have among all, and the last row must stay blank.
template <class Kernel, class Parameters>
void check_shares(const Parameters& parameters, const std::vector<Array>& inputs,
                  std::int64_t columns) {
  const Shape shape = {4, capacity / 4, columns};
  const Array whole = run<Kernel>(parameters, inputs, shape).reshape({capacity, columns});

  for (const std::int64_t live : {0, 1, 5, 6, 99, 101, 180}) {
    for (const int threads : {1, 3}) {
      const Array output = Array::blank(shape);
      run_into<Kernel>(output, parameters, inputs, threads, {live, capacity});

      const Array rows = output.reshape(whole.shape());
      ASSERT_TRUE(same_bits(rows.slice(0, 0, live), whole.slice(0, 0, live)));
      ASSERT_TRUE(same_bits(rows.slice(0, capacity - 1, 1), Array::blank({columns})));
    }
  }
}

TEST_P(LiveRows, BoundAProduct) {
  const auto packed = [](const Shape& shape) {
    return run<PackMatrixKernel>(PackParameters(), {Array::random(shape)}, shape);
  };
  const Array left = Array::random({4, 100, 600});
  const MatMulParameters residual{program_of(2, {{Function::add, float32, {0, 1}}})};

  using Kernel = MatMulKernel<FloatGemmFormat>;
  check_shares<Kernel>(residual, {left, packed({600, 130}), Array::random({4, 100, 130})}, 130);
  check_shares<Kernel>(MatMulParameters(), {left.slice(2, 0, 8), packed({8, 20})}, 20);
  check_shares<Kernel>(MatMulParameters(), {left, packed({4, 600, 20})}, 20);
}

TEST_P(LiveRows, BoundKernelsThatPassOverThem) {
  const Array rows = Array::random({4, 100, 300});
  const Array transposed = Array::random({4, 300, 100}).permute({0, 2, 1});

  check_shares<PointwiseKernel>(program_of(2, {{Function::add, float32, {0, 1}}}),
                                {rows, Array::random({300})}, 300);
  check_shares<NormalizeKernel>(NormalizeParameters(), {rows}, 300);
  check_shares<ReduceKernel>(Reduction::mean, {rows}, 1);
  check_shares<CopyKernel>(NoParameters(), {transposed}, 300);
  check_shares<ConcatenateKernel>(AxisParameters{2}, {rows, rows}, 600);
  check_shares<ConcatenateKernel>(AxisParameters{2}, {rows, transposed}, 600);
}

TEST_P(LiveRows, AreTheOnlyOnesWhoseIndicesMustBeInRange) {
  const std::vector inputs = {Array::random({3, 8}), Array::of<std::int64_t>({2, 0, 99, 99})};
  const Array output = Array::blank({4, 8});

  run_into<GatherKernel>(output, AxisParameters(), inputs, 1, {2, 4});
  EXPECT_TRUE(same_bits(output.slice(0, 0, 2), inputs[0].slice(0, 2, 2, -2)));
  EXPECT_THROW(run_into<GatherKernel>(output, AxisParameters(), inputs, 1, {3, 4}), InputError);
}

}  // namespace
}  // namespace headrace::cpu::testing
