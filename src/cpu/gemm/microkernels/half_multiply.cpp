#include "cpu/gemm/microkernels/half_multiply.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/half_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/panel_product-inl.h"
#include "cpu/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t most_half_rows = 4;

using LoadHalves = Vector (*)(const std::uint16_t*);

template <LoadHalves load_halves>
void widen_panel(const std::byte* panel, Extent extent, float* floats) {
  const auto* halves = reinterpret_cast<const std::uint16_t*>(panel);
  const std::int64_t width = next_multiple(extent.columns, lanes);

  for (std::int64_t step = 0; step < extent.rows; ++step) {
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < panel_columns; column += lanes) {
      if (column < width) {
        store(load_halves(halves + step * panel_columns + column), floats + step * width + column);
      }
    }
  }
}

template <LoadHalves load_halves, std::int64_t rows>
void multiply_halves(const PanelProduct& product) {
  constexpr std::int64_t row_bytes = panel_columns * sizeof(std::uint16_t);
  const auto* left = reinterpret_cast<const float*>(product.left.data);
  const auto* halves = reinterpret_cast<const std::uint16_t*>(product.panel);
  const std::int64_t left_stride = product.left.stride / float_bytes;
  const std::byte* upcoming = product.upcoming.bytes > 0 ? product.upcoming.start : product.panel;

  const SumTile<rows, tile_vectors, Whole> tile{};
  Vectors<rows * tile_vectors> sums;
  tile.fill(sums, 0);

  for (std::int64_t step = 0; step < product.depth; ++step, halves += panel_columns) {
    for (std::int64_t line = 0; line < row_bytes; line += cache_line_bytes) {
      __builtin_prefetch(upcoming + step * row_bytes + line);
    }

#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
      const Vector weights = load_halves(halves + vector * lanes);
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < rows; ++row) {
        Vector& sum = sums[row * tile_vectors + vector];
        sum = hn::MulAdd(splat(left[row * left_stride + step]), weights, sum);
      }
    }
  }
  complete(tile, sums, product, 0);
}

template <LoadHalves load_halves, std::size_t... index>
constexpr HalfMicroKernel of_halves(std::index_sequence<index...> /*unused*/) {
  return {widen_panel<load_halves>, most_half_rows, [](const PanelProduct& product) {
            static constexpr std::array heights = {multiply_halves<load_halves, index + 1>...};
            heights[product.extent.rows - 1](product);
          }};
}

const HalfMicroKernel* find_half_micro_kernel(DataType dtype) {
  constexpr auto heights = std::make_index_sequence<most_half_rows>();
  static constexpr HalfMicroKernel of_float16 = of_halves<load_float16>(heights);
  static constexpr HalfMicroKernel of_bfloat16 = of_halves<load_bfloat16>(heights);
  return dtype == DataType::float16 ? &of_float16 : &of_bfloat16;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_half_micro_kernel);

const HalfMicroKernel& half_micro_kernel(DataType dtype) {
  return *HWY_DYNAMIC_DISPATCH(find_half_micro_kernel)(dtype);
}

}  // namespace headrace::cpu::simd
#endif
