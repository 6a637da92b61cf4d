#include <algorithm>
#include <bit>

#include "cpu/plain_copy.h"
#include "cpu/simd/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/copy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using Square = Vectors<lanes>;

/// Each round moves the lowest bit of an element's lane to the top of its vector's number, and the
/// lowest bit of that number to the top of the lane, until the two have changed places.
HWY_INLINE void transpose([[maybe_unused]] Square& square) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero(std::uint64_t{lanes}); ++round) {
    Square before;
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < lanes; ++index) {
      before[index] = square[index];
    }

#pragma GCC unroll 8
    for (std::int64_t pair = 0; pair < lanes / 2; ++pair) {
      square[pair] = hn::ConcatEven(Floats(), before[2 * pair + 1], before[2 * pair]);
      square[lanes / 2 + pair] = hn::ConcatOdd(Floats(), before[2 * pair + 1], before[2 * pair]);
    }
  }
#endif
}

/// The source's columns and the destination's rows are dense.
HWY_INLINE void copy_square(Extent extent, ConstTile source, Tile destination) {
  Square square;
#pragma GCC unroll 16
  for (std::int64_t column = 0; column < lanes; ++column) {
    square[column] =
        column < extent.columns ? load(&source.at<float>(0, column), extent.rows) : splat(0);
  }

  transpose(square);

#pragma GCC unroll 16
  for (std::int64_t row = 0; row < lanes; ++row) {
    if (row < extent.rows) {
      store(square[row], destination.row<float>(row), extent.columns);
    }
  }
}

void copy_transposed(Extent extent, ConstTile source, Tile destination) {
  for (std::int64_t row = 0; row < extent.rows; row += lanes) {
    for (std::int64_t column = 0; column < extent.columns; column += lanes) {
      if (row + lanes <= extent.rows && column + lanes <= extent.columns) {
        copy_square({lanes, lanes}, source.from(row, column), destination.from(row, column));
      } else {
        copy_square({std::min(lanes, extent.rows - row), std::min(lanes, extent.columns - column)},
                    source.from(row, column), destination.from(row, column));
      }
    }
  }
}

void copy_rows(Extent extent, ConstTile source, Tile destination) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      store(load(source.row<float>(row) + first, count), destination.row<float>(row) + first,
            count);
    });
  }
}

void copy_words(Extent extent, const ConstTile& source, const Tile& destination) {
  // From this length on, `memcpy` is as fast.
  constexpr std::int64_t long_row = 256;

  const bool writes_vectors = lanes > 1 && destination.column_stride == float_bytes;
  if (writes_vectors && source.column_stride == float_bytes && extent.columns < long_row) {
    copy_rows(extent, source, destination);
  } else if (writes_vectors && source.column_stride != float_bytes &&
             source.row_stride == float_bytes &&
             std::min(extent.rows, extent.columns) > lanes / 4) {
    copy_transposed(extent, source, destination);
  } else {
    plain_copy<float_bytes>(extent, source, destination);
  }
}

CopyRoutine find_copy() {
  return copy_words;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_copy);

CopyRoutine copy_words_routine() {
  return HWY_DYNAMIC_DISPATCH(find_copy)();
}

}  // namespace headrace::cpu::simd
#endif
