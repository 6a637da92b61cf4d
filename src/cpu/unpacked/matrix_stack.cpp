#include "cpu/unpacked/matrix_stack.h"

namespace headrace::cpu {

MatrixStack::MatrixStack(const Operands& operands) : depth_(operands.input(0).shape.back()) {
  const Shape& shape = operands.output().shape;
  const std::size_t rank = shape.size();
  const auto element_bytes = static_cast<std::int64_t>(size_of(operands.output().dtype));

  std::array strides = {byte_strides(operands.input(0), rank),
                        byte_strides(operands.input(1), rank)};
  const std::int64_t step_stride = std::exchange(strides[1][rank - 2], 0);
  matrices_ = LoopNest(axes_between(shape, 0, rank - 1), strides);

  const LoopNest::Axis rows =
      matrices_.innermost().strides[1] == 0 ? matrices_.take_innermost() : LoopNest::Axis();
  extent_ = {rows.size, shape.back()};

  // An axis of size 1 counts as dense.
  strides_ = {{nullptr, rows.strides[0], element_bytes},
              {nullptr, depth_ == 1 ? element_bytes : step_stride,
               extent_.columns == 1 ? element_bytes : strides[1].back()},
              {nullptr, extent_.columns * element_bytes, element_bytes}};
}

MatrixStack::Product MatrixStack::product(const Launch& launch, std::int64_t index) const {
  const LoopNest::Offsets offsets = matrices_.offsets_at(index);
  Product product = strides_;
  product.left.data = launch.input(0) + offsets[0];
  product.right.data = launch.input(1) + offsets[1];
  product.result.data = launch.output() + index * extent_.rows * product.result.row_stride;
  return product;
}

}  // namespace headrace::cpu
