#include "cpu/gemm/formats/floats.h"

#include <array>

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

Panels panels_for(const Shape& shape, DataType dtype) {
  return {shape[shape.size() - 2], shape.back(), simd::micro_kernel_for(dtype)};
}

bool stay_dense(const Shape& batch, const Panels& panels) {
  // Up to 1 MiB, the padding costs less than packing in each product would.
  constexpr std::int64_t most_padded_bytes = 1 << 20;
  return 2 * panels.columns().total() <= panels.micro_kernel().lanes &&
         element_count(batch) * panels.byte_count() > most_padded_bytes;
}

}  // namespace

FloatGemmFormat::FloatGemmFormat(const Panels& panels, std::optional<Unpacked> unpacked)
    : panels_(panels),
      rounding_(panels.micro_kernel().rounding),
      passes_(Partition::into(divide_up(panels.rows_for(panels.depth()), most_pass_depth),
                              panels.depth(), panels.step_multiple())),
      unpacked_(unpacked) {}

FloatGemmFormat FloatGemmFormat::of_matmul(const MatMulParameters& /*parameters*/,
                                           const Operands& operands) {
  const Layout& stored = operands.input(1);
  const std::int64_t columns = operands.output().shape.back();
  const Panels panels = panels_for({operands.input(0).shape.back(), columns}, stored.dtype);

  return stay_dense(axes_between(stored.shape, 0, stored.rank() - 1), panels)
             ? FloatGemmFormat(panels, Unpacked{columns * float_bytes, float_bytes})
             : FloatGemmFormat(panels);
}

GemmBlocking FloatGemmFormat::blocking() const {
  // The operand and the result of a small block together. On Zen 4, networks with few channels
  // took 2% longer with a quarter of this, and 6% with an eighth.
  constexpr std::int64_t small_block_floats = 16 << 10;

  const simd::MicroKernel& micro_kernel = panels_.micro_kernel();
  const std::int64_t depth = panels_.depth();
  const std::int64_t columns = panels_.columns().total();
  const std::int64_t row_floats = std::max<std::int64_t>(depth + columns, 1);

  // Two vector multiply-adds a cycle, or in practice eight on the matrix unit; but fetching a
  // weight takes as long as 16 of the former.
  const double speedup = micro_kernel.uses_matrix_unit ? 4 : 1;
  const auto vectors = static_cast<double>(divide_up(columns, micro_kernel.lanes));

  return {
      .panels = panels_.columns(),
      .passes = passes_,
      .most_gemv_rows = 5,
      .row_bytes =
          std::max(panels_.rows_for(passes_.piece_size()), micro_kernel.panel_columns) * word_bytes,
      .least_block_rows = 48,
      .small_block_rows =
          unpacked_ ? 0 : std::max<std::int64_t>(small_block_floats / row_floats, 1),
      .packed_bytes = panels_.byte_count(),
      .cycles_per_row = vectors * static_cast<double>(panels_.rows_for(depth) + 4) / 2 / speedup,
      .fetching_rows = 16 * speedup,
      .uses_matrix_unit = micro_kernel.uses_matrix_unit,
  };
}

std::int64_t FloatGemmFormat::scratch_bytes(Extent left) const {
  const simd::MicroKernel& micro_kernel = panels_.micro_kernel();
  const std::int64_t rows =
      next_multiple(left.rows, micro_kernel.uses_matrix_unit ? micro_kernel.tile_rows : 1);
  return opened_bytes() + (rounding_ == nullptr ? 0 : rows * rounded_stride(left.columns));
}

PanelsToPack::PanelsToPack(const Layout& matrices, const Panels& panels, int threads)
    : panel_count_(panels.count()) {
  const std::array strides = {byte_strides(matrices, matrices.rank())};

  matrices_ = LoopNest(axes_between(matrices.shape, 0, matrices.rank() - 2), strides);
  row_stride_ = strides[0][matrices.rank() - 2];
  column_stride_ = strides[0].back();
  work_ = SharedWork(matrices_.count() * panel_count_,
                     0.5 * static_cast<double>(panels.depth() * panels.width(0)), threads);
}

Layout PackMatrixKernel::stored_layout(const Layout& dense) {
  const Panels panels = panels_for(dense.shape, dense.dtype);
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);

  const std::int64_t words = stay_dense(shape, panels) ? panels.depth() * panels.columns().total()
                                                       : panels.byte_count() / word_bytes;
  shape.push_back(words * elements_per_word(dense.dtype));
  return Layout::dense(dense.dtype, shape);
}

PackMatrixKernel::PackMatrixKernel(const PackParameters& parameters, const Operands& operands)
    : panels_(panels_for(operands.input(0).shape, operands.output().dtype)),
      work_(operands.input(0), panels_, operands.threads),
      stays_dense_(stay_dense(
          axes_between(operands.output().shape, 0, operands.output().rank() - 1), panels_)),
      holds_weights_(parameters.holds_weights) {}

void PackMatrixKernel::launch(const Launch& launch) const {
  const Extent extent{panels_.depth(), panels_.columns().total()};
  const CopyRoutine copy = copy_routine(float_bytes);

  work_.run(launch.input(0), [&](std::int64_t matrix, std::int64_t panel, const ConstTile& source) {
    if (stays_dense_) {
      copy(extent, source,
           float_tile(launch.output<float>(), extent.columns).from(matrix * extent.rows, 0));
      return;
    }

    std::byte* packed = launch.output() + matrix * panels_.byte_count();
    panels_.pack(panel, source, packed);
    if (holds_weights_) {
      panels_.flush_negligible(panel, packed);
    }
  });
}

}  // namespace headrace::cpu
