#include "cpu/strided_copy.h"

#include <array>
#include <cstdlib>

#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { from, to };

/// A block of a transpose is read and written within the first-level cache.
constexpr std::int64_t transposed_block_bytes = 16 << 10;
constexpr std::int64_t transposed_block_side = 64;

/// Any other block is only a unit of work.
constexpr std::int64_t straight_block_bytes = 64 << 10;

constexpr double cycles_per_byte = 0.1;

}  // namespace

StridedCopy::StridedCopy(const Layout& source, const Strides& destination, int threads)
    : routine_(copy_routine(size_of(source.dtype))),
      planes_(source.shape,
              std::array{byte_strides(source, source.rank()),
                         byte_strides({source.dtype, source.shape, destination}, source.rank())}),
      columns_(planes_.take_innermost()) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(source.dtype));

  // Columns run the way the destination is dense. If the source is not, rows run the way it is.
  const bool transposes = std::abs(columns_.strides[from]) > element_bytes;
  rows_ = transposes ? planes_.take_densest(from) : planes_.take_innermost();
  if (source.element_count() == 0) {
    return;
  }

  const std::int64_t block_elements =
      (transposes ? transposed_block_bytes : straight_block_bytes) / element_bytes;
  const std::int64_t least_rows = transposes ? std::min(rows_.size, transposed_block_side) : 1;
  const std::int64_t block_columns = std::min(columns_.size, block_elements / least_rows);
  const std::int64_t block_rows = std::min(rows_.size, block_elements / block_columns);

  row_blocks_ = Partition(rows_.size, block_rows);
  column_blocks_ = Partition(columns_.size, block_columns);
  blocks_ = SharedWork(
      planes_.count() * row_blocks_.count() * column_blocks_.count(),
      static_cast<double>(block_rows * block_columns * element_bytes) * cycles_per_byte, threads);
}

void StridedCopy::run(const std::byte* source, std::byte* destination) const {
  blocks_.run([&](Range blocks, int /*slot*/) {
    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      const std::int64_t band = block / column_blocks_.count();
      const Range columns = column_blocks_[block % column_blocks_.count()];
      const Range rows = row_blocks_[band % row_blocks_.count()];
      const LoopNest::Offsets plane = planes_.offsets_at(band / row_blocks_.count());

      const ConstTile read{source + plane[from], rows_.strides[from], columns_.strides[from]};
      const Tile written{destination + plane[to], rows_.strides[to], columns_.strides[to]};
      routine_({rows.count, columns.count}, read.from(rows.first, columns.first),
               written.from(rows.first, columns.first));
    }
  });
}

}  // namespace headrace::cpu
