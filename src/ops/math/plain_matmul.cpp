#include "ops/math/plain_matmul.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/math/matmul.h"

namespace headrace {

void PlainMatMul::infer(Inference& rule) const {
  rule.require_same_type(0, 1);
  rule.require_type(
      0, {DataType::float64, DataType::int32, DataType::int64, DataType::uint32, DataType::uint64});
  rule.set_type(rule.dtype(0));
  infer_matrix_product(rule);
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

  visit_native_type(left.dtype, [&]<class T>(T /*type*/) {
    T* result = launch.output<T>();
    Pacer pacer;

    for_each_index(rows, [&](const Shape& row) {
      multiply_row(launch.input<T>(0) + offset_of(row, left_strides),
                   launch.input<T>(1) + offset_of(row, right_strides), depth, columns, result,
                   pacer);
      result += columns;
    });
  });
}

}  // namespace headrace
