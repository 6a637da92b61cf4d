#include "cpu/movement/microkernels/copy.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "cpu/movement/microkernels/plain_copy.h"
#include "cpu/tiles/tile_routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/movement/microkernels/copy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/transpose-inl.h"

// `T` is the unsigned integer of the elements' size. No address need be aligned to it.
//
// No loop here has a partial vector. The last step of each goes back to end at the edge, and so
// copies some elements twice; a tile too small for one step takes narrower vectors.

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

template <class T>
CopyRoutine routine_for(bool /*streams*/) {
  return plain_copy<sizeof(T)>;
}

#else

template <class T>
constexpr std::int64_t bytes_of = sizeof(T);

template <class T>
constexpr std::int64_t lanes_of = hn::MaxLanes(hn::ScalableTag<T>());

/// The side of the largest square. More vectors than this would not fit the registers.
template <class T>
constexpr std::int64_t widest_side = std::min<std::int64_t>(lanes_of<T>, 16);

template <class T>
constexpr std::int64_t narrowest_side = std::min<std::int64_t>(lanes_of<T>, 4);

/// From this length on, `memcpy` is as fast. On rows of 2 KiB it took 1.3 times as long.
constexpr std::int64_t long_row_bytes = 8 << 10;

/// Both tiles' rows are dense, and the extent counts bytes.
template <std::int64_t step = lanes_of<std::uint8_t> >
void copy_rows(Extent extent, ConstTile source, Tile destination) {
  if (extent.columns < step) {
    if constexpr (step > 1) {
      copy_rows<step / 2>(extent, source, destination);
    }
    return;
  }

  const hn::CappedTag<std::uint8_t, step> tag;
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* from = source.row<std::uint8_t>(row);
    auto* to = destination.row<std::uint8_t>(row);
    const auto copy_at = [&](std::int64_t first) HWY_ATTR {
      hn::StoreU(hn::LoadU(tag, from + first), tag, to + first);
    };

    // Between the first store and the last, none straddles two cache lines.
    const std::int64_t last = extent.columns - step;
    const auto misalignment =
        static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) % step);
    copy_at(0);
    for (std::int64_t first = step - misalignment; first < last; first += step) {
      copy_at(first);
    }
    copy_at(last);
  }
}

/// Each row of the source is one element, and the destination's are dense and fill a vector.
template <class T>
void fill_rows(Extent extent, ConstTile source, Tile destination) {
  const hn::ScalableTag<T> tag;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    T element = 0;
    std::memcpy(&element, source.row<std::byte>(row), sizeof(T));
    T* to = destination.row<T>(row);

    // The C library clears whole lines without reading them first.
    if (element == 0 && extent.columns * bytes_of<T> >= long_row_bytes) {
      std::memset(to, 0, extent.columns * sizeof(T));
    } else {
      for_each_step(extent.columns, lanes_of<T>, [&](std::int64_t first) HWY_ATTR {
        hn::StoreU(hn::Set(tag, element), tag, to + first);
      });
    }
  }
}

// From here on, the source's columns and the destination's rows are dense.

template <class T, std::int64_t side>
HWY_INLINE void transpose_square(ConstTile source, Tile destination) {
  const hn::CappedTag<T, side> tag;

  Square<decltype(tag)> square;
#pragma GCC unroll 16
  for (std::int64_t column = 0; column < side; ++column) {
    square[column] = hn::LoadU(tag, source.transposed().row<T>(column));
  }

  transpose_vectors(tag, square);

#pragma GCC unroll 16
  for (std::int64_t row = 0; row < side; ++row) {
    hn::StoreU(square[row], tag, destination.row<T>(row));
  }
}

template <class T, std::int64_t side = widest_side<T> >
HWY_NOINLINE void transpose_squares(Extent extent, ConstTile source, Tile destination) {
  // The processor loses track of the source's many runs: from memory, a transpose with 5 to 100
  // columns took up to twice as long without this. A narrow square needs a longer lead.
  constexpr std::int64_t rows_ahead = (side == widest_side<T> ? 128 : 384) / bytes_of<T>;

  if (std::min(extent.rows, extent.columns) >= side) {
    for_each_step(extent.rows, side, [&](std::int64_t row) HWY_ATTR {
      for_each_step(extent.columns, side, [&](std::int64_t column) HWY_ATTR {
        if (row + rows_ahead < extent.rows) {
          for (std::int64_t run = column; run < column + side; ++run) {
            hwy::Prefetch(source.from(row + rows_ahead, run).data);
          }
        }
        transpose_square<T, side>(source.from(row, column), destination.from(row, column));
      });
    });
  } else if constexpr (side > narrowest_side<T>) {
    transpose_squares<T, side / 2>(extent, source, destination);
  } else {
    plain_copy<bytes_of<T> >(extent, source, destination);
  }
}

/// From planes to pixels: two to four columns, and a destination with no gaps.
template <class T>
void interleave(Extent extent, ConstTile source, Tile destination) {
  const hn::ScalableTag<T> tag;

  for_each_step(extent.rows, lanes_of<T>, [&](std::int64_t row) HWY_ATTR {
    const auto plane = [&](std::int64_t column) HWY_ATTR {
      return hn::LoadU(tag, source.transposed().row<T>(column) + row);
    };

    T* pixels = destination.row<T>(row);
    if (extent.columns == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), tag, pixels);
    } else if (extent.columns == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), tag, pixels);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), tag, pixels);
    }
  });
}

/// From pixels to planes: two to four rows, and a source with no gaps.
template <class T>
void deinterleave(Extent extent, ConstTile source, Tile destination) {
  const hn::ScalableTag<T> tag;

  for_each_step(extent.columns, lanes_of<T>, [&](std::int64_t column) HWY_ATTR {
    auto first = hn::Zero(tag);
    auto second = first;
    auto third = first;
    auto fourth = first;

    const T* pixels = source.transposed().row<T>(column);
    if (extent.rows == 2) {
      const auto low = hn::LoadU(tag, pixels);
      const auto high = hn::LoadU(tag, pixels + lanes_of<T>);
      first = hn::ConcatEven(tag, high, low);
      second = hn::ConcatOdd(tag, high, low);
    } else if (extent.rows == 3) {
      hn::LoadInterleaved3(tag, pixels, first, second, third);
      hn::StoreU(third, tag, destination.row<T>(2) + column);
    } else {
      hn::LoadInterleaved4(tag, pixels, first, second, third, fourth);
      hn::StoreU(third, tag, destination.row<T>(2) + column);
      hn::StoreU(fourth, tag, destination.row<T>(3) + column);
    }
    hn::StoreU(first, tag, destination.row<T>(0) + column);
    hn::StoreU(second, tag, destination.row<T>(1) + column);
  });
}

/// Whether a tile with dense rows is a run of small pixels that fills a vector for each channel.
template <class T>
bool holds_pixels(std::int64_t rows, std::int64_t channels, std::int64_t row_stride) {
  return channels >= 2 && channels <= 4 && row_stride == channels * bytes_of<T> &&
         rows >= lanes_of<T>;
}

template <class T>
void transpose(Extent extent, ConstTile source, Tile destination) {
  if (holds_pixels<T>(extent.rows, extent.columns, destination.row_stride)) {
    interleave<T>(extent, source, destination);
  } else if (holds_pixels<T>(extent.columns, extent.rows, source.column_stride)) {
    deinterleave<T>(extent, source, destination);
  } else {
    transpose_squares<T>(extent, source, destination);
  }
}

/// Each row of the destination is whole cache lines.
template <class T>
void stream_lines(Extent extent, ConstTile source, Tile destination) {
  // Going down a band reads one run of the source for each column. With 32 of them the processor
  // still prefetches; a transpose of float32 took 1.6 times as long with 16, and 1.7 with 64.
  constexpr std::int64_t band = std::max<std::int64_t>(32, cache_line_bytes / bytes_of<T>);
  constexpr std::int64_t side = widest_side<T>;

  // A line must be stored all at once, and a square's row may be shorter than one.
  alignas(cache_line_bytes) std::array<T, side * band> squares;
  const Tile staged{reinterpret_cast<std::byte*>(squares.data()), band * bytes_of<T>, bytes_of<T>};
  const hn::ScalableTag<T> tag;

  for (std::int64_t first = 0; first < extent.columns; first += band) {
    const std::int64_t width = std::min(band, extent.columns - first);

    for_each_step(extent.rows, side, [&](std::int64_t top) HWY_ATTR {
      for (std::int64_t column = 0; column < width; column += side) {
        transpose_square<T, side>(source.from(top, first + column), staged.from(0, column));
      }

      for (std::int64_t row = 0; row < side; ++row) {
        for (std::int64_t column = 0; column < width; column += lanes_of<T>) {
          hn::Stream(hn::Load(tag, staged.row<T>(row) + column), tag,
                     destination.row<T>(top + row) + first + column);
        }
      }
    });
  }
  hwy::FlushStream();
}

/// Streams the columns that fill whole lines in every row, if there are any.
template <class T>
void transpose_streaming(Extent extent, ConstTile source, Tile destination) {
  constexpr std::int64_t line = cache_line_bytes / bytes_of<T>;

  const auto address = reinterpret_cast<std::uintptr_t>(destination.data);
  const auto first = static_cast<std::int64_t>(-address % cache_line_bytes / sizeof(T));
  const std::int64_t end = first + (extent.columns - first) / line * line;

  if (address % sizeof(T) != 0 || destination.row_stride % cache_line_bytes != 0 || end <= first ||
      extent.rows < widest_side<T>) {
    transpose<T>(extent, source, destination);
    return;
  }

  transpose<T>({extent.rows, first}, source, destination);
  transpose<T>({extent.rows, extent.columns - end}, source.from(0, end), destination.from(0, end));
  stream_lines<T>({extent.rows, end - first}, source.from(0, first), destination.from(0, first));
}

template <class T, auto transposer>
void copy(Extent extent, const ConstTile& source, const Tile& destination) {
  const std::int64_t row_bytes = extent.columns * bytes_of<T>;
  const bool writes_rows = destination.column_stride == bytes_of<T>;
  const bool reads_rows = source.column_stride == bytes_of<T>;

  if (writes_rows && reads_rows && row_bytes < long_row_bytes) {
    copy_rows({extent.rows, row_bytes}, source, destination);
  } else if (writes_rows && source.column_stride == 0 && extent.columns >= lanes_of<T>) {
    fill_rows<T>(extent, source, destination);
  } else if (writes_rows && !reads_rows && source.row_stride == bytes_of<T>) {
    transposer(extent, source, destination);
  } else {
    plain_copy<bytes_of<T> >(extent, source, destination);
  }
}

template <class T>
CopyRoutine routine_for(bool streams) {
  return streams ? copy<T, transpose_streaming<T> > : copy<T, transpose<T> >;
}

#endif

CopyRoutine find_copy(std::size_t element_bytes, bool streams) {
  switch (element_bytes) {
    case 1:
      return routine_for<std::uint8_t>(streams);
    case 2:
      return routine_for<std::uint16_t>(streams);
    case 4:
      return routine_for<std::uint32_t>(streams);
    case 8:
      return routine_for<std::uint64_t>(streams);
    case 16:
      return plain_copy<16>;
    default:
      fail<UnsupportedError>("elements of {} bytes cannot be copied", element_bytes);
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

using namespace simd;

HWY_EXPORT(find_copy);

CopyRoutine copy_routine(std::size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_copy)(element_bytes, false);
}

CopyRoutine simd::streaming_copy_routine(std::size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_copy)(element_bytes, true);
}

}  // namespace headrace::cpu
#endif
