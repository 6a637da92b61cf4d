#include "cpu/simd/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t tile_rows = DepthwiseBlock::tile_rows;

/// Adds one column of the window to a tile. Each input row is loaded once, for all the output rows
/// that see it. `source` is the first input, and `rows_inside` has a bit for each input row that
/// lies in the plane. A stride of 2 reads two vectors of a row.
template <std::int64_t taps, std::int64_t stride>
HWY_INLINE void add_column(Vector* sums, const float* source, Part lower, Part upper,
                           std::int64_t width, std::uint32_t rows_inside, const float* weights,
                           std::int64_t weight_stride) {
  Vectors<taps> factors;
#pragma GCC unroll 8
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    factors[tap] = splat(weights[tap * weight_stride]);
  }

#pragma GCC unroll 24
  for (std::int64_t row = 0; row < (tile_rows - 1) * stride + taps; ++row, source += width) {
    keep_in_register(source);
    keep_in_register(rows_inside);
    if (HWY_UNLIKELY((rows_inside >> row & 1U) == 0)) {
      continue;
    }

    Vector seen = load(source, lower);
    if constexpr (stride == 2) {
      seen = even_lanes(seen, load(source + lanes, upper));
    }

#pragma GCC unroll 8
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t output = (row - tap) / stride;
      if (row >= tap && (row - tap) % stride == 0 && output < tile_rows) {
        sums[output] = hn::MulAdd(factors[tap], seen, sums[output]);
      }
    }
  }
}

/// Asks for the next `vectors` vectors' worth of memory, and moves on.
template <std::int64_t vectors>
HWY_INLINE void prefetch_next(const float*& ahead) {
#pragma GCC unroll 32
  for (std::int64_t first = 0; first < vectors * lanes; first += cache_line_bytes / float_bytes) {
    __builtin_prefetch(ahead + first);
  }
  ahead += vectors * lanes;
}

/// `taps` are those along the height. The stride is that of both axes.
template <std::int64_t taps, std::int64_t stride>
void convolve_block(const DepthwiseBlock& block) {
  // Copies, because the compiler must assume that a vector store can change anything else.
  const WindowAxis height = block.height;
  const WindowAxis width = block.width;
  const PlaneStrides strides = block.strides;
  const Finish finish = block.finish;
  constexpr std::int64_t input_rows = (tile_rows - 1) * stride + taps;

  for (std::int64_t channel = block.channels.first; channel < block.channels.end(); ++channel) {
    const float* input = block.input + channel * strides.input;
    const float* weights = block.weights + channel * taps * width.taps;
    float* output = block.output + channel * strides.output;

    for (std::int64_t row = block.rows.first; row < block.rows.end(); row += tile_rows) {
      const std::int64_t rows = std::min(tile_rows, block.rows.end() - row);
      const std::int64_t top = height.locate(row, 0);
      const std::uint32_t rows_inside =
          (~0U << std::clamp<std::int64_t>(-top, 0, input_rows)) &
          ~(~0U << std::clamp<std::int64_t>(height.input - top, 0, input_rows));

      // A band of tiles reads across its rows, which the processor cannot foresee. So it asks for
      // the next band, in the order of the addresses.
      const bool ends_plane = row + rows == height.output;
      const float* next_input =
          input + (ends_plane ? strides.input : (top + input_rows) * width.input);
      const float* next_output =
          output + (ends_plane ? strides.output : (row + rows) * width.output);

      for (std::int64_t column = 0; column < width.output; column += lanes) {
        prefetch_next<tile_rows * stride * stride>(next_input);
        prefetch_next<tile_rows>(next_output);

        Vectors<tile_rows> sums;
#pragma GCC unroll 8
        for (Vector& sum : sums) {
          sum = splat(0);
        }

        const std::int64_t left = column * stride - width.padding_before;
        const Overlap overlap(left, width.input);

        for (std::int64_t tap = 0; tap < width.taps; ++tap) {
          const std::int64_t offset = tap * width.dilation;
          add_column<taps, stride>(sums, input + top * width.input + left + offset,
                                   overlap.part(offset), overlap.part(offset + lanes), width.input,
                                   rows_inside, weights + tap, width.taps);
        }

        const Stacked<tile_rows> place{row * width.output + column, width.output, rows,
                                       lanes_between(0, width.output - column)};
        finish_tile<1>(sums, place, finish, channel);
        write_tile<1>(sums, place, output, 0);
      }
    }
  }
}

DepthwiseRoutine find_depthwise_routine(const Window& window) {
  if (window.size() != 2 || window[0].dilation != 1 || window[0].stride != window[1].stride ||
      window[0].stride > 2 ||
      (window[1].taps - 1) * window[1].dilation + 2 * lanes > Overlap::most_columns) {
    return nullptr;
  }

  const bool is_strided = window[0].stride == 2;
  switch (window[0].taps) {
    case 3:
      return is_strided ? convolve_block<3, 2> : convolve_block<3, 1>;
    case 5:
      return is_strided ? convolve_block<5, 2> : convolve_block<5, 1>;
    case 7:
      return is_strided ? convolve_block<7, 2> : convolve_block<7, 1>;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_depthwise_routine);

DepthwiseRoutine depthwise_routine(const Window& window) {
  return HWY_DYNAMIC_DISPATCH(find_depthwise_routine)(window);
}

}  // namespace headrace::cpu::simd
#endif
