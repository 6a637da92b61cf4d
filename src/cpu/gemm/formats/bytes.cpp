#include "cpu/gemm/formats/bytes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/gemm/microkernels/matrix_unit.h"
#include "cpu/tiles/tile_routines.h"
#include "platform/wide_vectors.h"

namespace headrace::cpu {
namespace {

using simd::steps_per_word;

Panels word_panels(std::int64_t depth, std::int64_t columns) {
  return {1 + simd::panel_word_rows(depth), columns};
}

std::uint8_t sign_bit_if(bool is_signed) {
  return is_signed ? simd::sign_bit : 0;
}

/// Of an array with a number for each row.
std::int64_t term_bytes(std::int64_t rows) {
  return whole_lines(rows) * word_bytes;
}

/// Copies a piece of each row. A short one, such as a first layer's, takes two moves that may
/// overlap, where a call of `memcpy` would cost five times as much.
template <std::int64_t move_bytes = 32>
void copy_pieces(const LeftRows pieces, const Extent extent, const Tile target) {
  if constexpr (move_bytes > 1) {
    if (extent.columns < move_bytes) {
      copy_pieces<move_bytes / 2>(pieces, extent, target);
      return;
    }
  }

  const std::int64_t last = extent.columns - move_bytes;
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* source =
        pieces.starts == nullptr ? pieces.data + row * pieces.stride : pieces.starts[row];

    if (last > move_bytes) {
      std::memcpy(target.row<std::byte>(row), source, extent.columns);
    } else {
      std::memcpy(target.row<std::byte>(row), source, move_bytes);
      std::memcpy(target.row<std::byte>(row) + last, source + last, move_bytes);
    }
  }
}

/// The rows begin with a whole piece.
void copy_rows(Extent extent, LeftRows rows, const Tile& target) {
  for (std::int64_t first = 0, count = 0; first < extent.columns; first += count) {
    count = std::min(rows.piece_bytes, extent.columns - first);
    copy_pieces(rows, {extent.rows, count}, target.from(0, first));
    rows.starts += rows.starts == nullptr ? 0 : rows.stride;
  }
}

}  // namespace

ByteGemmFormat::ByteGemmFormat(std::int64_t depth, std::int64_t columns, DataType left,
                               DataType right, const simd::IntegerMicroKernel& micro_kernel)
    : micro_kernel_(&micro_kernel),
      left_is_signed_(left == DataType::int8),
      right_is_signed_(right == DataType::int8),
      depth_(depth),
      panels_(word_panels(depth, columns)) {}

GemmBlocking ByteGemmFormat::blocking() const {
  // Of the operand and the result together, as for floats.
  constexpr std::int64_t small_block_bytes = 32 << 10;
  const std::int64_t columns = panels_.columns().total();
  const std::int64_t row_bytes = std::max(copied_stride(), prepared_stride());

  // Up to a cycle for each vector of a panel, and a few to finish each vector of sums.
  const std::int64_t vectors = divide_up(columns, panels_.micro_kernel().lanes);
  return {.panels = panels_.columns(),
          .passes = Partition(depth_, depth_),
          .row_bytes = row_bytes,
          .least_block_rows = 24,
          .small_block_rows = std::max<std::int64_t>(small_block_bytes / (row_bytes + columns), 48),
          .packed_bytes = panels_.byte_count(),
          .cycles_per_row = static_cast<double>(vectors * (panels_.depth() + 3)),
          .fetching_rows = 4,
          .uses_matrix_unit = micro_kernel_->uses_matrix_unit};
}

std::int64_t ByteGemmFormat::copied_stride() const {
  return next_multiple(depth_ + 1, 16);
}

std::int64_t ByteGemmFormat::prepared_stride() const {
  return micro_kernel_->prepare_rows == nullptr ? 0 : micro_kernel_->prepared_bytes(depth_);
}

std::int64_t ByteGemmFormat::scratch_bytes(Extent left) const {
  // The matrix unit reads whole registers of rows.
  const std::int64_t overhang = micro_kernel_->uses_matrix_unit ? MatrixUnit::register_side : 0;
  return 2 * term_bytes(left.rows) + (left.rows + overhang) * prepared_stride() +
         left.rows * copied_stride();
}

ByteGemmFormat::Left ByteGemmFormat::pack_left(Extent extent, const LeftRows& given,
                                               const Right& right, std::byte* scratch) const {
  auto* row_sums = reinterpret_cast<std::int32_t*>(scratch);
  auto* zero_points = reinterpret_cast<std::int32_t*>(scratch + term_bytes(extent.rows));
  const Tile prepared{scratch + 2 * term_bytes(extent.rows), prepared_stride(), 1};
  const Tile copies{prepared.row<std::byte>(extent.rows), copied_stride(), 1};

  // A dot product reads whole words. The weights that meet a copy's last bytes are zero.
  simd::ByteRows rows{extent, given, left_is_signed_, right.left_zero_points};
  const bool has_pieces = given.starts != nullptr;
  const bool is_prepared = micro_kernel_->prepare_rows != nullptr;

  if (has_pieces ? !micro_kernel_->reads_pieces || given.piece_bytes % word_bytes != 0
                 : !is_prepared && depth_ % word_bytes != 0) {
    copy_rows(extent, given, copies);
    rows.bytes = {copies.data, copies.row_stride};
  }

  Left left{rows.bytes,
            {.flip = sign_bit_if(right_is_signed_),
             .shift = sign_bit_if(micro_kernel_->takes_signed_weights)}};

  const bool is_centered =
      right.zero_points.column_stride == 0 &&
      (right.zero_points.at<std::uint8_t>(0, 0) ^ left.terms.flip) == left.terms.shift;
  if (!is_centered) {
    micro_kernel_->sum_rows(rows, row_sums);
    left.terms.row_sums = row_sums;
  }

  const std::uint8_t moved = sign_bit_if(micro_kernel_->takes_signed_rows);
  simd::Centers centers{moved, moved};
  if (is_prepared) {
    centers = micro_kernel_->prepare_rows(rows, panels_.columns().total(), prepared);
    left.rows = {prepared.data, prepared.row_stride};
  }

  const auto zero_point_of = [&](std::int64_t row) {
    const std::uint8_t zero_point =
        *rows.zero_points.row<std::uint8_t>(row) ^ sign_bit_if(left_is_signed_);
    return zero_point - centers.nearest(zero_point);
  };

  if (rows.zero_points.row_stride == 0) {
    left.terms.left_zero_point = zero_point_of(0);
  } else {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      zero_points[row] = zero_point_of(row);
    }
    left.terms.left_zero_points = zero_points;
  }
  return left;
}

Layout PackIntegersKernel::stored_layout(const Layout& dense) {
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);
  shape.push_back(word_panels(dense.shape[dense.rank() - 2], dense.shape.back()).byte_count() /
                  word_bytes);
  return Layout::dense(DataType::int32, shape);
}

PackIntegersKernel::PackIntegersKernel(const NoParameters& /*parameters*/, const Operands& operands,
                                       const simd::IntegerMicroKernel& micro_kernel)
    : flip_(sign_bit_if(operands.input(0).dtype == DataType::int8)),
      shift_(sign_bit_if(micro_kernel.takes_signed_weights)),
      depth_(operands.input(0).shape[operands.input(0).rank() - 2]),
      panels_(word_panels(depth_, operands.input(0).shape.back())),
      work_(operands.input(0), panels_, operands.threads) {}

void PackIntegersKernel::launch(const Launch& launch) const {
  work_.run(launch.input(0), [&](std::int64_t matrix, std::int64_t panel, const ConstTile& source) {
    pack_panel(panel, source, launch.output() + matrix * panels_.byte_count());
  });
}

void PackIntegersKernel::pack_panel(std::int64_t panel, const ConstTile& matrix,
                                    std::byte* packed) const {
  constexpr std::int64_t side = simd::most_panel_columns;
  const Range columns = panels_.columns()[panel];
  const std::int64_t width = panels_.width(panel);
  const CopyRoutine copy = copy_routine(1);
  const std::uint8_t flip = flip_;
  const std::uint8_t shift = shift_;

  auto* words = reinterpret_cast<std::uint32_t*>(packed + panels_.byte_offset(panel));
  std::array<std::uint32_t, side> sums{};
  std::array<std::uint8_t, side * side> block;

  // A block is made dense with vectors, and the compiler turns the loop over its columns into more.
  const std::int64_t padded_depth = simd::panel_word_rows(depth_) * steps_per_word;
  for (std::int64_t first = 0; first < padded_depth; first += side) {
    const std::int64_t steps = std::min(side, depth_ - first);
    if (steps < side || columns.count < width) {
      block.fill(flip ^ shift);
    }
    copy({steps, columns.count}, matrix.from(first, columns.first),
         {reinterpret_cast<std::byte*>(block.data()), side, 1});

    with_wide_vectors([&] {
      for (std::int64_t step = 0; step < std::min(side, padded_depth - first);
           step += steps_per_word) {
        std::uint32_t* row = words + (1 + (first + step) / steps_per_word) * width;

        for (std::int64_t column = 0; column < width; ++column) {
          std::uint32_t word = 0;
          for (std::int64_t index = 0; index < steps_per_word; ++index) {
            const std::uint32_t weight = block[(step + index) * side + column] ^ flip;
            word |= (weight ^ shift) << 8 * index;
            sums[column] += weight - shift;
          }
          row[column] = word;
        }
      }
    });
  }
  std::copy_n(sums.begin(), width, words);
}

}  // namespace headrace::cpu
