// A panel's product of bytes in the tile registers of Intel's AMX. The panels are those of dot
// products, and a square of 32x32 sums takes 64 steps of the depth at a time.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_MATRIX_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_MATRIX_BYTES_INL_H
#undef HEADRACE_CPU_SIMD_MATRIX_BYTES_INL_H
#else
#define HEADRACE_CPU_SIMD_MATRIX_BYTES_INL_H
#endif

#include "cpu/gemm/microkernels/finisher-inl.h"
#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/gemm/microkernels/matrix_tiles-inl.h"
#include "cpu/simd/bytes-inl.h"

#if HWY_TARGET == HWY_AVX3

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE::matrix_tiles {

/// An odd number of lines, so that a register's rows fall into different sets of the cache.
inline std::int64_t prepared_bytes(std::int64_t depth) {
  return (divide_up(depth, row_bytes) | 1) * row_bytes;
}

/// Makes the rows dense and unsigned. What follows a row meets weights of zero.
inline Centers prepare_rows(const ByteRows& rows, std::int64_t /*columns*/, const Tile& prepared) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto flip = hn::Set(bytes, rows.is_signed ? sign_bit : 0);

  for (std::int64_t row = 0; row < rows.extent.rows; ++row) {
    auto* target = prepared.row<std::uint8_t>(row);
    const auto copy_piece = [&](const std::uint8_t* piece, std::int64_t first,
                                std::int64_t count) HWY_ATTR {
      for (std::int64_t done = 0; done < count; done += row_bytes) {
        hn::BlendedStore(load_first_bytes(piece + done, count - done) ^ flip,
                         hn::FirstN(bytes, std::min(count - done, row_bytes)), bytes,
                         target + first + done);
      }
    };
    rows.bytes.for_each_piece<std::uint8_t>(row, rows.extent.columns, copy_piece);
  }
  return {0, 0};
}

class ByteProduct {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the buffers are written before use
  explicit ByteProduct(const PanelProduct& product)
      : finisher_(product),
        product_(product),
        width_(next_multiple(product.extent.columns, side)),
        whole_depth_(product.depth / side * side),
        upcoming_{product.upcoming.start, 0} {
    if (product.depth > whole_depth_) {
      const std::byte* rest = product.panel + whole_depth_ * panel_stride();
      std::byte* end =
          std::copy_n(rest, (product.depth - whole_depth_) * panel_stride(), tail_.data());
      std::fill(end, tail_.data() + side * panel_stride(), std::byte{0});
    }

    const std::int64_t rounds = divide_up(product.extent.rows, square_side) *
                                divide_up(width_, square_side) * whole_depth_ / side;
    upcoming_.round_bytes = rounds > 0 ? divide_up(product.upcoming.bytes, rounds) : 0;
  }

  void multiply() {
    for (std::int64_t row = 0; row < product_.extent.rows; row += square_side) {
      const Range rows{row, std::min(square_side, product_.extent.rows - row)};

      for (std::int64_t column = 0; column < width_; column += square_side) {
        const bool is_wide = width_ - column > side;
        if (rows.count > side) {
          is_wide ? multiply_square<2, 2>(row, column) : multiply_square<2, 1>(row, column);
        } else {
          is_wide ? multiply_square<1, 2>(row, column) : multiply_square<1, 1>(row, column);
        }
      }
      waiting_ = rows;
    }
    finish_waiting();
  }

 private:
  HWY_INLINE std::int64_t panel_stride() const { return width_ * word_bytes; }

  template <int height, int width>
  HWY_INLINE void multiply_square(std::int64_t row, std::int64_t column) {
    // With no stride, each row of a register gets the same.
    const auto* starts = reinterpret_cast<const std::byte*>(&finisher_.starts()[column]);
    fetch<0>(starts, 0);
    fetch<2>(starts, 0);
    if constexpr (width == 2) {
      fetch<1>(starts + row_bytes, 0);
      fetch<3>(starts + row_bytes, 0);
    }

    const LeftRows left = product_.left.from(row, 0);
    for (std::int64_t word = 0; word < product_.depth; word += side) {
      const std::byte* panel =
          word < whole_depth_ ? product_.panel + word * panel_stride() : tail_.data();
      add_round<Operands::bytes, height, width>(left.data + word * word_bytes, left.stride,
                                                panel + column * word_bytes, panel_stride());
      upcoming_.pass_round();
    }

    // The vector unit works on the rows before, while the matrix unit ends these.
    finish_waiting();
    unload_square<height, width>(&sums_[column], width_);
  }

  HWY_INLINE void finish_waiting() {
    if (waiting_.count > 0) {
      finisher_.finish(std::exchange(waiting_, {}), float_tile(sums_.data(), width_));
    }
  }

  alignas(cache_line_bytes) std::array<float, square_side * panel_columns> sums_;

  /// The panel's last rows, and zeros up to a whole register.
  alignas(cache_line_bytes) std::array<std::byte, side * panel_columns * word_bytes> tail_;

  Finisher finisher_;
  const PanelProduct& product_;
  std::int64_t width_;
  std::int64_t whole_depth_;
  Prefetcher upcoming_;

  /// The rows whose sums have yet to be finished.
  Range waiting_{};
};

inline void multiply_bytes(const PanelProduct& product) {
  ByteProduct(product).multiply();
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE::matrix_tiles

HWY_AFTER_NAMESPACE();

#endif

#endif
