#include "ops/math/plain_matmul.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/math/matmul.h"
#include "platform/wide_vectors.h"

namespace headrace {

void PlainMatMul::infer(Inference& rule) const {
  rule.require_same_type(0, 1);
  rule.require_type(
      0, {DataType::float64, DataType::int32, DataType::int64, DataType::uint32, DataType::uint64});
  rule.set_type(rule.dtype(0));
  infer_matrix_product(rule);
}

void PlainMatMul::convert(Conversion& node, Emitter& emit) const {
  if (node.node().output()->facts.dtype != DataType::float64) {
    HostOperation::convert(node, emit);
    return;
  }

  const auto [left, right, product] = as_matrices(node, emit);
  node.set_output(emit.launch(double_matmul_primitive, {}, {emit.with_dense_rows(left), right},
                              node.output_shape(), product));
}

void PlainMatMul::compute(const HostLaunch& launch) const {
  const Layout& given = launch.input_layout(1);
  const Layout& left = launch.input_layout(0);
  const Layout right = given.rank() == 1 ? Layout::dense(given.dtype, {given.shape[0], 1}) : given;
  const std::int64_t depth = left.shape.back();
  const std::int64_t columns = right.shape.back();

  // Each row of the result is one position, from which the strides lead to its operands.
  const Dims matrices = left.rank() == 1 ? Dims{1, depth} : to_dims(left.shape);
  Shape rows = to_shape(matrix_product_shape(matrices, to_dims(right.shape)));
  rows.back() = std::min<std::int64_t>(columns, 1);

  Shape repeated = rows;
  repeated.back() = depth;
  const Strides left_strides = broadcast_to(left, repeated).strides;
  repeated.back() = columns;
  repeated[rows.size() - 2] = depth;
  Strides right_strides = broadcast_to(right, repeated).strides;
  right_strides[rows.size() - 2] = 0;

  const auto multiply = [&]<class T>(T /*type*/) {
    const double cycles = work_of(depth + 1, columns + 8, sizeof(T)) / 8;
    launch.threads.for_each(element_count(rows), cycles, [&](std::int64_t number, int /*slot*/) {
      const Shape row = index_at(number, rows);
      Pacer pacer;
      with_wide_vectors([&] {
        multiply_row(launch.input<T>(0) + offset_of(row, left_strides),
                     launch.input<T>(1) + offset_of(row, right_strides), depth, columns,
                     launch.output<T>() + number * columns, pacer);
      });
    });
  };

  // A sign makes no difference to sums and products that wrap.
  if (size_of(left.dtype) == sizeof(std::uint32_t)) {
    multiply(std::uint32_t());
  } else {
    multiply(std::uint64_t());
  }
}

}  // namespace headrace
