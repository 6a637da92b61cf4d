#include "cpu/simd/filter_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/filter_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The same as matmul's, for the same reason.
constexpr std::int64_t tile_filters = 6;
constexpr std::int64_t tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

constexpr std::int64_t line_floats = cache_line_bytes / float_bytes;

/// The rows of the next panel that are still to be prefetched.
struct Upcoming {
  const float* row;
  std::int64_t stride;
  std::int64_t remaining;

  /// The rows to ask for with each line of weights.
  std::int64_t pace;
};

template <std::int64_t vectors>
HWY_INLINE void prefetch_row(const float* row) {
#pragma GCC unroll 4
  for (std::int64_t first = 0; first < vectors * lanes; first += line_floats) {
    __builtin_prefetch(row + first, 0, 2);
  }
}

template <std::int64_t filters, std::int64_t vectors>
HWY_INLINE void prefetch_tile(const float* first, std::int64_t stride) {
#pragma GCC unroll 8
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    prefetch_row<vectors>(first + filter * stride);
  }
}

template <std::int64_t filters, std::int64_t vectors>
HWY_NOINLINE void multiply_tile(const FilterProduct& product, std::int64_t first_filter,
                                Upcoming& upcoming) {
  const std::int64_t weight_stride = product.weight_stride;
  const std::int64_t panel_stride = product.panel_stride;
  const std::int64_t plane_size = product.plane_size;
  const float* weights = product.weights + first_filter * weight_stride;
  const float* panel = product.panel;
  float* planes = product.planes + first_filter * plane_size;

  // Planes are too many for the processor to foresee. These lines arrive while the sums are made.
  prefetch_tile<filters, vectors>(planes + product.positions.first, plane_size);
  for (const FinishStep& step : product.finish) {
    if (step.kind == FinishStep::Kind::add_planes) {
      prefetch_tile<filters, vectors>(
          step.operand + first_filter * step.filter_stride + product.positions.first,
          step.filter_stride);
    }
  }

  Vectors<filters * vectors> sums;
#pragma GCC unroll 24
  for (Vector& sum : sums) {
    sum = splat(0);
  }

  for (const float* end = weights + product.depth; weights != end;) {
    prefetch_tile<filters, 1>(weights + filters * weight_stride, weight_stride);

    for (std::int64_t row = std::min(upcoming.pace, upcoming.remaining); row > 0; --row) {
      prefetch_row<tile_vectors>(upcoming.row);
      upcoming.row += upcoming.stride;
      --upcoming.remaining;
    }

    const float* line_end = weights + std::min(line_floats, end - weights);
    do {
      Vectors<vectors> seen;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        seen[vector] = load(panel + vector * lanes);
      }
      panel += panel_stride;

#pragma GCC unroll 8
      for (std::int64_t filter = 0; filter < filters; ++filter) {
        const Vector weight = splat(weights[filter * weight_stride]);
#pragma GCC unroll 4
        for (std::int64_t vector = 0; vector < vectors; ++vector) {
          Vector& sum = sums[filter * vectors + vector];
          sum = hn::MulAdd(weight, seen[vector], sum);
        }
      }
    } while (++weights != line_end);
  }

  const SideBySide<vectors> place{
      product.positions.first, lanes_between(0, product.positions.count - (vectors - 1) * lanes)};
  if (product.accumulates) {
    combine_with_planes<add, filters>(sums, place, planes, plane_size);
  }
  finish_tile<filters>(sums, place, product.finish, first_filter);
  write_tile<filters>(sums, place, planes, plane_size);
}

/// Tiles of three heights make up any number of filters, and all six would take twice as long to
/// compile.
template <std::int64_t vectors>
void multiply_panel(const FilterProduct& product) {
  if constexpr (vectors > 1) {
    if (product.positions.count <= (vectors - 1) * lanes) {
      multiply_panel<vectors - 1>(product);
      return;
    }
  }

  const std::int64_t tiles = divide_up(product.filters.count, tile_filters);
  Upcoming upcoming{product.upcoming, product.upcoming_stride,
                    product.upcoming == nullptr ? 0 : product.depth,
                    divide_up(line_floats, std::max<std::int64_t>(tiles, 1))};

  for (std::int64_t filter = product.filters.first; filter < product.filters.end();) {
    const std::int64_t remaining = product.filters.end() - filter;

    if (remaining >= tile_filters && remaining != 8 && remaining != 9) {
      multiply_tile<tile_filters, vectors>(product, filter, upcoming);
      filter += tile_filters;
    } else if (remaining >= 4) {
      multiply_tile<4, vectors>(product, filter, upcoming);
      filter += 4;
    } else {
      multiply_tile<1, vectors>(product, filter, upcoming);
      filter += 1;
    }
  }
}

const FilterMultiplier* find_filter_multiplier() {
  static constexpr FilterMultiplier found{lanes, tile_vectors, multiply_panel<tile_vectors>};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_filter_multiplier);

const FilterMultiplier& filter_multiplier() {
  return *HWY_DYNAMIC_DISPATCH(find_filter_multiplier)();
}

}  // namespace headrace::cpu::simd
#endif
