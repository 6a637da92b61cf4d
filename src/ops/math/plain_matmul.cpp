#include "ops/math/plain_matmul.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/math/matmul.h"

namespace headrace {
namespace {

/// Inputs: dense matrices.
class PlainMatMulKernel {
 public:
  PlainMatMulKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : dtype_(operands.output().dtype),
        depth_(operands.input(0).shape.back()),
        columns_(operands.output().shape.back()),
        rows_(operands.output().shape) {
    Shape left = rows_;
    left.back() = depth_;
    left_strides_ = broadcast_to(operands.input(0), left).strides;

    Shape right = rows_;
    right[right.size() - 2] = depth_;
    right_strides_ = broadcast_to(operands.input(1), right).strides;
    right_strides_[right.size() - 2] = 0;

    rows_.back() = std::min<std::int64_t>(columns_, 1);
  }

  void launch(const Launch& launch) const {
    visit_native_type(dtype_, [&]<class T>(T /*type*/) {
      T* result = launch.output<T>();
      Pacer pacer;

      for_each_index(rows_, [&](const Shape& index) {
        multiply_row(launch.input<T>(0) + offset_of(index, left_strides_),
                     launch.input<T>(1) + offset_of(index, right_strides_), depth_, columns_,
                     result, pacer);
        result += columns_;
      });
    });
  }

 private:
  DataType dtype_;
  std::int64_t depth_;
  std::int64_t columns_;

  /// The result's shape, with each row as one element. The strides lead to that row's operands.
  Shape rows_;
  Strides left_strides_;
  Strides right_strides_;
};

}  // namespace

void PlainMatMul::infer(Inference& rule) const {
  rule.require_same_type(0, 1);
  rule.require_type(
      0, {DataType::float64, DataType::int32, DataType::int64, DataType::uint32, DataType::uint64});
  rule.set_type(rule.dtype(0));
  infer_matrix_product(rule);
}

void PlainMatMul::convert(Conversion& node, Emitter& emit) const {
  const auto [left, right, product] = as_matrices(node, emit);
  const std::vector<TensorHandle> results =
      emit.launch_on_host<PlainMatMulKernel>("plain_matmul", emit.constant(NoParameters()),
                                             {emit.dense(left), emit.dense(right)}, {product});
  node.set_output(emit.reshape(results.front(), node.output_shape()));
}

}  // namespace headrace
