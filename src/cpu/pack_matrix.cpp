#include <array>

#include "cpu/matmul.h"

namespace headrace::cpu {
namespace {

Panels panels_of(const Shape& shape, DataType dtype) {
  return {shape[shape.size() - 2], shape.back(), simd::multiplier_for(dtype)};
}

}  // namespace

Layout PackMatrixKernel::stored_layout(const Layout& dense) {
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);
  shape.push_back(panels_of(dense.shape, dense.dtype).word_count() *
                  elements_per_word(dense.dtype));
  return Layout::dense(dense.dtype, shape);
}

PackMatrixKernel::PackMatrixKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : panels_(panels_of(operands.input(0).shape, operands.output().dtype)) {
  const Layout& input = operands.input(0);
  const std::array strides = {byte_strides(input, input.rank())};

  matrices_ = LoopNest(axes_between(input.shape, 0, input.rank() - 2), strides);
  row_stride_ = strides[0][input.rank() - 2];
  column_stride_ = strides[0].back();
  work_ =
      SharedWork(matrices_.count() * panels_.count(),
                 0.5 * static_cast<double>(panels_.depth() * panels_.width(0)), operands.threads);
}

void PackMatrixKernel::launch(const Launch& launch) const {
  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const std::int64_t matrix = item / panels_.count();
      const ConstTile source{launch.input(0) + matrices_.offsets_at(matrix)[0], row_stride_,
                             column_stride_};
      panels_.pack(item % panels_.count(), source,
                   launch.output<float>() + matrix * panels_.word_count());
    }
  });
}

}  // namespace headrace::cpu
