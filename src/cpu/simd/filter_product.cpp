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

template <std::int64_t filters, std::int64_t vectors, bool fills_panel>
HWY_NOINLINE void multiply_tile(const FilterProduct& product, std::int64_t first_filter) {
  const std::int64_t weight_stride = product.weight_stride;
  const std::int64_t panel_stride = product.panel_stride;
  const std::int64_t plane_stride = product.plane_stride;
  const float* weights = product.weights + first_filter * weight_stride;
  float* panel = product.panel;
  const float* source = product.source;
  const std::int64_t source_stride = product.source_stride;
  const Part last = lanes_between(0, product.positions.count - (vectors - 1) * lanes);
  float* planes = product.planes + first_filter * plane_stride;

  // Planes are too many for the processor to foresee. These lines arrive while the sums are made.
  prefetch_tile<filters, vectors>(planes + product.positions.first, plane_stride);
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
    const float* run_end = end;
    if (product.has_cold_weights) {
      prefetch_tile<filters, 1>(weights + filters * weight_stride, weight_stride);
      run_end = weights + std::min(line_floats, end - weights);
    }

    do {
      Vectors<vectors> seen;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        if constexpr (fills_panel) {
          seen[vector] = SideBySide<vectors>{0, last}.read(source, vector);
          store(seen[vector], panel + vector * lanes);
        } else {
          seen[vector] = load(panel + vector * lanes);
        }
      }
      if constexpr (fills_panel) {
        source += source_stride;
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
    } while (++weights != run_end);
  }

  const SideBySide<vectors> place{product.positions.first, last};
  if (product.accumulates) {
    combine_with_planes<add, filters>(sums, place, planes, plane_stride);
  }
  finish_tile<filters>(sums, place, product.finish, first_filter);
  write_tile<filters>(sums, place, planes, plane_stride);
}

/// Follows each tile, whose weights are then still in the first-level cache.
HWY_NOINLINE void multiply_lone_column(const FilterProduct& product, Range filters) {
  constexpr std::int64_t chains = 4;
  const float* column = product.lone_column;
  const std::int64_t depth = product.depth;

  for (std::int64_t filter = filters.first; filter < filters.end(); ++filter) {
    const float* weights = product.weights + filter * product.weight_stride;
    Vectors<chains> sums = {splat(0), splat(0), splat(0), splat(0)};

    std::int64_t first = 0;
    for (; first + chains * lanes <= depth; first += chains * lanes) {
#pragma GCC unroll 4
      for (std::int64_t chain = 0; chain < chains; ++chain) {
        const std::int64_t term = first + chain * lanes;
        sums[chain] = hn::MulAdd(load(weights + term), load(column + term), sums[chain]);
      }
    }
    for (; first < depth; first += lanes) {
      const Part part = lanes_between(0, depth - first);
      sums[0] = hn::MulAdd(load(weights + first, part), load(column + first, part), sums[0]);
    }

    const float sum =
        hn::GetLane(hn::SumOfLanes(Floats(), (sums[0] + sums[1]) + (sums[2] + sums[3])));
    float& result = product.planes[filter * product.plane_stride + product.positions.end()];
    result = product.accumulates ? result + sum : sum;
  }
}

/// Tiles of three heights make up any number of filters, and all six would take twice as long to
/// compile. Returns the height that it took.
template <std::int64_t vectors, bool fills_panel>
HWY_INLINE std::int64_t multiply_next_tile(const FilterProduct& product, std::int64_t filter) {
  const std::int64_t remaining = product.filters.end() - filter;
  std::int64_t height = 1;

  if (remaining >= tile_filters && remaining != 8 && remaining != 9) {
    height = tile_filters;
    multiply_tile<tile_filters, vectors, fills_panel>(product, filter);
  } else if (remaining >= 4) {
    height = 4;
    multiply_tile<4, vectors, fills_panel>(product, filter);
  } else {
    multiply_tile<1, vectors, fills_panel>(product, filter);
  }

  if (product.lone_column != nullptr) {
    multiply_lone_column(product, {filter, height});
  }
  return height;
}

template <std::int64_t vectors>
void multiply_panel(const FilterProduct& product) {
  if constexpr (vectors > 1) {
    if (product.positions.count <= (vectors - 1) * lanes) {
      multiply_panel<vectors - 1>(product);
      return;
    }
  }

  std::int64_t filter = product.filters.first;
  if (product.source == nullptr) {
    while (filter < product.filters.end()) {
      filter += multiply_next_tile<vectors, false>(product, filter);
    }
    return;
  }

  // Each tile asks for its share of the next panel's rows.
  const std::int64_t tiles = divide_up(product.filters.count, tile_filters);
  const std::int64_t share = divide_up(product.depth, std::max<std::int64_t>(tiles, 1));
  std::int64_t row = 0;

  while (filter < product.filters.end()) {
    filter += filter == product.filters.first ? multiply_next_tile<vectors, true>(product, filter)
                                              : multiply_next_tile<vectors, false>(product, filter);

    for (const std::int64_t end = std::min(row + share, product.depth); row < end; ++row) {
      prefetch_row<tile_vectors>(product.source + row * product.source_stride + vectors * lanes);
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
