#include "cpu/movement/concatenate.h"

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// Of the output: half of the smallest first-level cache.
constexpr std::int64_t block_bytes = 16 << 10;

/// With less to each piece of a row, the strided copy's vectors do better.
constexpr std::int64_t least_column_bytes = 32;

/// The bytes from one row to the next, if the axes in that order are a matrix with dense rows.
std::optional<std::int64_t> row_stride_of(const Layout& layout,
                                          const PerAxis<std::int64_t>& order) {
  const Layout sorted = permuted(layout, order);
  const std::int64_t columns = sorted.shape.back();
  const auto element_bytes = static_cast<std::int64_t>(size_of(layout.dtype));
  if (columns * element_bytes < least_column_bytes || sorted.strides.back() != 1) {
    return std::nullopt;
  }

  const std::optional matrix = reshaped(sorted, {sorted.element_count() / columns, columns});
  return matrix ? std::optional(matrix->strides[0] * element_bytes) : std::nullopt;
}

}  // namespace

ConcatenateKernel::ConcatenateKernel(const AxisParameters& parameters, const Operands& operands) {
  const Layout& output = operands.output();
  const std::size_t axis = resolve_axis(parameters.axis, output.rank());
  if (plan_rows(axis, operands)) {
    return;
  }

  const auto element_bytes = static_cast<std::int64_t>(size_of(output.dtype));
  const std::int64_t step = output.strides[axis] * element_bytes;
  spanned_bytes_ = output.element_count() == 0 ? 0 : output.spanned_elements() * element_bytes;

  std::int64_t position = 0;
  pieces_.reserve(operands.inputs.size());
  for (const Layout* piece : operands.inputs) {
    pieces_.push_back({StridedCopy(*piece, output.strides, operands.threads), position * step});
    position += piece->shape[axis];
  }
}

bool ConcatenateKernel::plan_rows(std::size_t axis, const Operands& operands) {
  const Layout& output = operands.output();
  if (operands.inputs.size() < 2 || output.strides[axis] != 1 ||
      static_cast<std::int64_t>(output.byte_count()) <= block_bytes) {
    return false;
  }

  const PerAxis<std::int64_t> order = memory_order(output);
  const std::optional row_bytes = row_stride_of(output, order);
  const std::int64_t rows = output.element_count() / output.shape[axis];
  if (order.back() != static_cast<std::int64_t>(axis) || !row_bytes || rows == 1) {
    return false;
  }

  std::vector<Column> columns;
  for (const Layout* piece : operands.inputs) {
    const std::optional row_stride = row_stride_of(*piece, order);
    if (!row_stride) {
      return false;
    }
    columns.push_back({static_cast<std::int64_t>(piece->byte_count()) / rows, *row_stride});
  }

  columns_ = std::move(columns);
  row_bytes_ = *row_bytes;
  copy_ = copy_routine(1);
  rows_ = SharedWork(rows, 0.1 * static_cast<double>(row_bytes_), operands.threads);
  return true;
}

void ConcatenateKernel::join_rows(const Launch& launch, Range rows) const {
  const Partition blocks(rows.count, block_bytes / row_bytes_);

  for (std::int64_t block = 0; block < blocks.count(); ++block) {
    const std::int64_t first = rows.first + blocks[block].first;
    std::byte* place = launch.output() + first * row_bytes_;

    for (std::size_t index = 0; index < columns_.size(); ++index) {
      const auto [bytes, row_stride] = columns_[index];
      const std::byte* source = launch.input(index) + first * row_stride;
      if (source != place) {
        copy_({blocks[block].count, bytes}, {source, row_stride, 1}, {place, row_bytes_, 1});
      }
      place += bytes;
    }
  }
}

void ConcatenateKernel::launch(const Launch& launch) const {
  rows_.within(launch.share).run([&](Range rows, int /*slot*/) { join_rows(launch, rows); });

  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    std::byte* place = launch.output() + pieces_[index].byte_offset;
    if (launch.input(index) != place) {
      pieces_[index].copy.run(launch.input(index), place,
                              launch.share.of(spanned_bytes_) - pieces_[index].byte_offset);
    }
  }
}

}  // namespace headrace::cpu
