#include "cpu/gemm/formats/nbits.h"

#include <algorithm>

#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

enum PackOperand : std::uint8_t { numbers, scales, zero_points };

/// Each block of rows dequantizes the weights anew, which costs as much as this many more rows.
constexpr std::int64_t dequantizing_rows = 5;

Partition panels_of(std::int64_t columns) {
  return {columns, simd::micro_kernel().panel_columns};
}

void store_scales(DataType dtype, Extent extent, const ConstTile& scales, const Tile& target) {
  if (dtype == DataType::float32) {
    copy_routine(float_bytes)(extent, scales, target);
  } else {
    cast_routine(DataType::float32, dtype)(extent, &scales, target);
  }
}

}  // namespace

NBitsGemmFormat::NBitsGemmFormat(const BlockFormat& format, std::int64_t depth,
                                 std::int64_t columns)
    : micro_kernel_(&simd::micro_kernel()),
      nbits_micro_kernel_(&simd::nbits_micro_kernel()),
      format_(format),
      panels_(panels_of(columns)),
      passes_(Partition::into(divide_up(depth, FloatGemmFormat::most_pass_depth), depth,
                              format.block_size)),
      panel_bytes_(divide_up(depth, format.block_size) * format.bytes_per_block() *
                   panels_.piece_size()) {}

GemmBlocking NBitsGemmFormat::blocking() const {
  // Two vector operations a cycle.
  return {.panels = panels_,
          .passes = passes_,
          .most_gemv_rows = nbits_micro_kernel_->most_rows,
          .row_bytes = passes_.piece_size() * float_bytes,
          .least_block_rows = 32 * dequantizing_rows,
          .cycles_per_row = static_cast<double>(panels_.total() * (passes_.total() + 1)) /
                            static_cast<double>(2 * micro_kernel_->lanes),
          .fetching_rows = dequantizing_rows};
}

simd::Prefetch NBitsGemmFormat::memory_of(Right right, std::int64_t panel, Range depth) const {
  const std::int64_t block_bytes = panels_.piece_size() * format_.bytes_per_block();
  return {right + panel * panel_bytes_ + depth.first / format_.block_size * block_bytes,
          divide_up(depth.count, format_.block_size) * block_bytes};
}

NBitsGemmFormat::Panel NBitsGemmFormat::open_panel(Right right, std::int64_t panel, Range depth,
                                                   std::int64_t rows, std::byte* scratch) const {
  const simd::BlockPanel blocks{format_, memory_of(right, panel, depth).start};
  const std::int64_t columns = panels_[panel].count;
  if (rows <= nbits_micro_kernel_->most_rows && columns == panels_.piece_size()) {
    return {blocks, nullptr};
  }

  nbits_micro_kernel_->dequantize(blocks, {depth.count, columns},
                                  reinterpret_cast<float*>(scratch));
  return {blocks, scratch};
}

void NBitsGemmFormat::multiply(const LeftRows& left, std::int64_t row, std::int64_t step,
                               const Panel& panel, simd::PanelProduct& product) const {
  product.left = left.from(row, step * float_bytes);
  product.panel = panel.floats;

  if (panel.floats == nullptr) {
    nbits_micro_kernel_->multiply(panel.blocks, product);
  } else {
    micro_kernel_->multiply(product);
  }
}

Layout PackBlocksKernel::stored_layout(const Layout& dense) {
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 1);
  const Partition panels = panels_of(shape.back());
  shape.back() = panels.count() * panels.piece_size() * dense.shape.back();
  return Layout::dense(DataType::uint8, shape);
}

PackBlocksKernel::PackBlocksKernel(const BlockFormat& format, const Operands& operands)
    : format_(format),
      blocks_(operands.input(scales).shape.back()),
      panels_(panels_of(operands.input(scales).shape[operands.input(scales).rank() - 2])),
      scale_strides_(byte_strides(operands.input(scales), 3)),
      zero_point_strides_(format.has_zero_points ? byte_strides(operands.input(zero_points), 3)
                                                 : Strides{0, 0, 0}),
      work_((operands.output().rank() > 1 ? operands.output().shape[0] : 1) * panels_.count(),
            static_cast<double>(blocks_ * panels_.piece_size() * format.bytes_per_block()),
            operands.threads) {}

void PackBlocksKernel::launch(const Launch& launch) const {
  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t index = range.first; index < range.end(); ++index) {
      pack_panel(launch, index / panels_.count(), index % panels_.count());
    }
  });
}

void PackBlocksKernel::pack_panel(const Launch& launch, std::int64_t matrix,
                                  std::int64_t panel) const {
  const Range columns = panels_[panel];
  const std::int64_t width = panels_.piece_size();
  const std::int64_t block_bytes = width * format_.bytes_per_block();
  const std::int64_t words = format_.words_per_block();
  const Extent parameters{blocks_, columns.count};

  // It has a column for each of the panel's.
  const auto source = [&](PackOperand operand, const Strides& strides) {
    return ConstTile{launch.input(operand) + matrix * strides[0], strides[2], strides[1]}.from(
        0, columns.first);
  };

  std::byte* target = launch.output() + (matrix * panels_.count() + panel) * blocks_ * block_bytes;
  if (columns.count < width) {
    std::fill_n(target, blocks_ * block_bytes, std::byte{0});
  }

  store_scales(format_.scale_type, parameters, source(scales, scale_strides_),
               {target, block_bytes, format_.scale_bytes()});
  if (format_.has_zero_points) {
    copy_routine(1)(parameters, source(zero_points, zero_point_strides_),
                    {target + width * format_.scale_bytes(), block_bytes, 1});
  }

  const std::int64_t column_bytes = blocks_ * words * float_bytes;
  const ConstTile all_words =
      source(numbers, {panels_.total() * column_bytes, column_bytes, float_bytes});
  const CopyRoutine copy_words = copy_routine(float_bytes);
  target += width * format_.parameter_bytes();

  for (std::int64_t block = 0; block < blocks_; ++block, target += block_bytes) {
    copy_words({words, columns.count}, all_words.from(block * words, 0),
               {target, width * float_bytes, float_bytes});
  }
}

}  // namespace headrace::cpu
