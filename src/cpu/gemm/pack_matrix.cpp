#include <array>

#include "cpu/gemm/matmul.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

Panels panels_of(const Shape& shape, DataType dtype) {
  return {shape[shape.size() - 2], shape.back(), simd::micro_kernel_for(dtype)};
}

}  // namespace

bool PackMatrixKernel::leaves_dense(std::int64_t matrices, const Panels& panels) {
  // Up to 1 MiB, the padding costs less than packing again would.
  constexpr std::int64_t most_padded_words = 1 << 18;
  return matrices > 2 && 2 * panels.columns().total() <= panels.micro_kernel().lanes &&
         matrices * panels.word_count() > most_padded_words;
}

Layout PackMatrixKernel::stored_layout(const Layout& dense) {
  const Panels panels = panels_of(dense.shape, dense.dtype);
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);

  const std::int64_t words = leaves_dense(element_count(shape), panels)
                                 ? panels.depth() * panels.columns().total()
                                 : panels.word_count();
  shape.push_back(words * elements_per_word(dense.dtype));
  return Layout::dense(dense.dtype, shape);
}

PackMatrixKernel::PackMatrixKernel(const PackParameters& parameters, const Operands& operands)
    : panels_(panels_of(operands.input(0).shape, operands.output().dtype)),
      holds_weights_(parameters.holds_weights) {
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
  const bool stays_dense = leaves_dense(matrices_.count(), panels_);
  const Extent extent{panels_.depth(), panels_.columns().total()};
  const CopyRoutine copy = copy_routine(float_bytes);

  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const std::int64_t matrix = item / panels_.count();
      const ConstTile source{launch.input(0) + matrices_.offsets_at(matrix)[0], row_stride_,
                             column_stride_};
      if (stays_dense) {
        copy(extent, source,
             float_tile(launch.output<float>(), extent.columns).from(matrix * extent.rows, 0));
        continue;
      }

      float* packed = launch.output<float>() + matrix * panels_.word_count();
      panels_.pack(item % panels_.count(), source, packed);
      if (holds_weights_) {
        panels_.flush_negligible(item % panels_.count(), packed);
      }
    }
  });
}

}  // namespace headrace::cpu
