#include "cpu/movement/strided_copy.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include "cpu/movement/microkernels/copy.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { from, to };

constexpr std::int64_t widest_element_bytes = 16;

/// How a matrix is cut: into blocks of at most `bytes`, and of `rows` rows or more if it has them.
struct Blocking {
  std::int64_t bytes;
  std::int64_t rows;
};

/// Only a unit of work.
constexpr Blocking straight_blocks = {64 << 10, 1};

/// A transpose in plain loops returns to each line, so it keeps to the first-level cache.
constexpr Blocking plain_blocks = {16 << 10, 64};

/// One in vectors gains more from long runs: with the blocks above it took 1.3 times as long.
constexpr Blocking vector_blocks = {256 << 10, 256};

/// Tall enough to read the source in long runs, and wide enough that few lines lie at the sides.
constexpr Blocking streamed_blocks = {4 << 20, 256};

/// With its source, a result of this size fills half of a common last-level cache.
constexpr std::int64_t least_streamed_bytes = 8 << 20;

constexpr double cycles_per_byte = 0.1;

/// A matrix too small for vectors is not worth a call, if the next loop would make a far larger
/// one.
bool pays_to_transpose(LoopNest planes, std::int64_t columns) {
  constexpr std::int64_t least_elements = 32;
  const std::int64_t next_rows = planes.innermost().size;
  const std::int64_t rows = planes.take_densest(from).size;
  return rows * columns >= least_elements || next_rows < 4 * rows;
}

/// In the order of the destination's addresses.
LoopNest loops_of(const Layout& source, const Strides& destination) {
  const Layout target{source.dtype, source.shape, destination};
  const PerAxis<std::int64_t> order = memory_order(target);
  const Layout sorted = permuted(source, order);

  return {sorted.shape, std::array{byte_strides(sorted, source.rank()),
                                   byte_strides(permuted(target, order), source.rank())}};
}

}  // namespace

StridedCopy::StridedCopy(const Layout& source, const Strides& destination, int threads)
    : StridedCopy(loops_of(source, destination), static_cast<std::int64_t>(size_of(source.dtype)),
                  threads) {}

StridedCopy::StridedCopy(LoopNest elements, std::int64_t element_bytes, int threads)
    : planes_(std::move(elements)) {
  const std::int64_t total_bytes = planes_.count() * element_bytes;
  if (total_bytes == 0) {
    return;
  }

  // Neighbours that lie together on both sides move as one element, such as a pixel's channels.
  const LoopNest::Offsets steps = planes_.innermost().strides;
  if (steps[from] == element_bytes && steps[to] == element_bytes) {
    element_bytes *= planes_.take_innermost().size;
  }

  // An element of a size that has no routine is a row of bytes.
  if (element_bytes <= widest_element_bytes && std::has_single_bit<std::uint64_t>(element_bytes)) {
    columns_ = planes_.take_innermost();
  } else {
    columns_ = {.size = std::exchange(element_bytes, 1), .strides = {1, 1}};
  }

  // Columns run the way the destination is dense. If the source is not, rows run the way it is.
  const bool transposes =
      std::abs(columns_.strides[from]) > element_bytes && pays_to_transpose(planes_, columns_.size);
  rows_ = transposes ? planes_.take_densest(from) : planes_.take_innermost();

  Blocking blocking = transposes ? plain_blocks : straight_blocks;
  routine_ = copy_routine(element_bytes);

  if (transposes && rows_.strides[from] == element_bytes && element_bytes < widest_element_bytes) {
    blocking = vector_blocks;

    // Streaming needs every row to start at the same place in a cache line.
    if (total_bytes >= least_streamed_bytes && rows_.strides[to] % cache_line_bytes == 0) {
      blocking = streamed_blocks;
      routine_ = simd::streaming_copy_routine(element_bytes);
    }
  }

  // Blocks shrink if a thread would otherwise go without.
  const std::int64_t share = std::max(straight_blocks.bytes, total_bytes / threads);
  const std::int64_t block_elements = std::min(blocking.bytes, share) / element_bytes;
  const std::int64_t block_columns =
      std::min(columns_.size, block_elements / std::min(rows_.size, blocking.rows));
  const std::int64_t block_rows = std::min(rows_.size, block_elements / block_columns);

  row_blocks_ = Partition(rows_.size, block_rows);
  column_blocks_ = Partition(columns_.size, block_columns);
  blocks_ = SharedWork(
      planes_.count() * row_blocks_.count() * column_blocks_.count(),
      static_cast<double>(block_rows * block_columns * element_bytes) * cycles_per_byte, threads);
}

void StridedCopy::run(const std::byte* source, std::byte* destination,
                      std::int64_t wanted_bytes) const {
  const auto copy_block = [&](const LoopNest::Offsets& plane, Range rows, Range columns) {
    const ConstTile read{source + plane[from], rows_.strides[from], columns_.strides[from]};
    const Tile written{destination + plane[to], rows_.strides[to], columns_.strides[to]};
    const Tile corner = written.from(rows.first, columns.first);
    if (corner.data - destination < wanted_bytes) {
      routine_({rows.count, columns.count}, read.from(rows.first, columns.first), corner);
    }
  };

  // Small matrices are a block each, and a division would take as long as their copy.
  const auto copy_matrices = [&](Range run, LoopNest::Offsets plane) {
    for (std::int64_t index = 0; index < run.count; ++index) {
      copy_block(plane, {0, rows_.size}, {0, columns_.size});
      plane[from] += planes_.innermost().strides[from];
      plane[to] += planes_.innermost().strides[to];
    }
  };

  blocks_.run([&](Range blocks, int /*slot*/) {
    if (row_blocks_.count() * column_blocks_.count() == 1) {
      planes_.for_each_run(blocks, copy_matrices);
      return;
    }

    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      const std::int64_t band = block / column_blocks_.count();
      copy_block(planes_.offsets_at(band / row_blocks_.count()),
                 row_blocks_[band % row_blocks_.count()],
                 column_blocks_[block % column_blocks_.count()]);
    }
  });
}

}  // namespace headrace::cpu
