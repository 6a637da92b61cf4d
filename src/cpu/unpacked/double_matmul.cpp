#include "cpu/unpacked/double_matmul.h"

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

constexpr std::int64_t double_bytes = sizeof(double);

/// A pass of a panel then fits the first-level cache, and one of a block's rows the second.
constexpr std::int64_t double_pass_depth = 128;
constexpr std::int64_t most_double_block_rows = 192;

/// Panels are packed this many columns at a time, so that the right operand is read in long runs.
constexpr std::int64_t packed_double_columns = 64;
static_assert(packed_double_columns % simd::most_double_panel_columns == 0);

/// With more, tiles in registers make up for the packing.
constexpr std::int64_t most_streamed_double_rows = 4;

}  // namespace

DoubleMatMulKernel::DoubleMatMulKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : micro_kernel_(&simd::double_micro_kernel()),
      copy_(copy_routine(double_bytes)),
      stack_(operands),
      passes_(stack_.depth(), double_pass_depth) {
  const auto [rows, columns] = stack_.extent();
  if (rows <= most_streamed_double_rows && stack_.strides().right.column_stride == double_bytes) {
    streamed_ = simd::streamed_product(DataType::float64);
  }

  const std::int64_t most_columns = streamed_ != nullptr ? 1024 : 256;
  const std::int64_t parts = next_multiple(divide_up(columns, most_columns), operands.threads);
  row_blocks_ = Partition::into(divide_up(rows, most_double_block_rows), rows, 6);
  column_blocks_ = Partition::into(parts, columns, packed_double_columns);

  const auto width = static_cast<double>(std::min(columns, column_blocks_.piece_size()) + 8);
  const auto height = static_cast<double>(std::min(rows, row_blocks_.piece_size()) + 4);
  blocks_ =
      SharedWork(stack_.count() * row_blocks_.count() * column_blocks_.count(),
                 width * height * static_cast<double>(stack_.depth() + 1) / 8, operands.threads);
}

std::int64_t DoubleMatMulKernel::slot_bytes() const {
  // The packed panels, and the sums of a last one that overhangs the result.
  return (double_pass_depth * packed_double_columns +
          row_blocks_.piece_size() * micro_kernel_->panel_columns) *
         double_bytes;
}

std::size_t DoubleMatMulKernel::workspace_bytes() const {
  return streamed_ != nullptr ? 0 : blocks_.threads() * slot_bytes();
}

void DoubleMatMulKernel::launch(const Launch& launch) const {
  blocks_.run([&](Range blocks, int slot) {
    Pacer pacer;

    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      const std::int64_t band = block / column_blocks_.count();
      const Range columns = column_blocks_[block % column_blocks_.count()];
      const Range rows = row_blocks_[band % row_blocks_.count()];
      const MatrixStack::Product whole = stack_.product(launch, band / row_blocks_.count());

      const Extent extent{rows.count, columns.count};
      const Tile result = whole.result.from(rows.first, columns.first);
      for (std::int64_t row = 0; row < rows.count; ++row) {
        std::fill_n(result.row<double>(row), columns.count, 0.0);
      }

      for (std::int64_t pass = 0; pass < passes_.count(); ++pass) {
        const auto [step, depth] = passes_[pass];
        const ConstTile left = whole.left.from(rows.first, step);
        const ConstTile right = whole.right.from(step, columns.first);
        pacer.advance(rows.count * columns.count * depth);

        if (streamed_ != nullptr) {
          streamed_(extent, depth, left, right, result);
        } else {
          add_pass(extent, depth, {left, right, result}, launch.workspace + slot * slot_bytes());
        }
      }
    }
  });
}

void DoubleMatMulKernel::add_pass(Extent extent, std::int64_t depth,
                                  const MatrixStack::Product& block, std::byte* scratch) const {
  const std::int64_t width = micro_kernel_->panel_columns;
  const Tile panels{scratch, width * double_bytes, double_bytes};
  const Tile overhang = panels.from(double_pass_depth * packed_double_columns / width, 0);
  const Partition strips(extent.columns, packed_double_columns);

  for (std::int64_t strip = 0; strip < strips.count(); ++strip) {
    const Range columns = strips[strip];
    const auto for_each_panel = [&](const auto& visit) {
      for (std::int64_t done = 0; done < columns.count; done += width) {
        visit(Range{columns.first + done, std::min(width, columns.count - done)},
              panels.from(done / width * depth, 0));
      }
    };

    for_each_panel([&](Range some, const Tile& panel) {
      if (some.count < width) {
        std::fill_n(panel.row<double>(0), depth * width, 0.0);
      }
      copy_({depth, some.count}, block.right.from(0, some.first), panel);
    });

    for_each_panel([&](Range some, const Tile& panel) {
      const Tile result = block.result.from(0, some.first);
      if (some.count == width) {
        micro_kernel_->add_product({extent.rows, width}, depth, block.left, panel, result);
        return;
      }

      std::fill_n(overhang.row<double>(0), extent.rows * width, 0.0);
      copy_({extent.rows, some.count}, result, overhang);
      micro_kernel_->add_product({extent.rows, width}, depth, block.left, panel, overhang);
      copy_({extent.rows, some.count}, overhang, result);
    });
  }
}

}  // namespace headrace::cpu
