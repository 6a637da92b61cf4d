#include "cpu/unpacked/microkernels/streamed.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/unpacked/microkernels/streamed.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

template <class Tag, std::int64_t count>
using VectorsOf = hn::Vec<Tag>[count];  // NOLINT(modernize-avoid-c-arrays): as for `Vectors`

/// Adds so many weighted rows to whole vectors of sums from `column` on. Returns where they end.
template <std::int64_t steps, class Tag, class T = hn::TFromD<Tag>>
HWY_INLINE std::int64_t add_steps(Tag tag, const T* weights, ConstTile right, T* sums,
                                  std::int64_t column, std::int64_t end) {
  constexpr std::int64_t width = hn::MaxLanes(Tag());
  if (column + width > end) {
    return column;
  }

  VectorsOf<Tag, steps> factors;
#pragma GCC unroll 8
  for (std::int64_t step = 0; step < steps; ++step) {
    factors[step] = hn::Set(tag, weights[step]);
  }

  for (; column + width <= end; column += width) {
    auto sum = hn::LoadU(tag, sums + column);
#pragma GCC unroll 8
    for (std::int64_t step = 0; step < steps; ++step) {
      sum = hn::MulAdd(factors[step], hn::LoadU(tag, right.row<T>(step) + column), sum);
    }
    hn::StoreU(sum, tag, sums + column);
  }
  return column;
}

template <class T, std::int64_t steps>
HWY_INLINE void add_band(Extent extent, ConstTile left, ConstTile right, Tile sums) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const T* weights = left.row<T>(row);
    const std::int64_t done =
        add_steps<steps>(hn::ScalableTag<T>(), weights, right, sums.row<T>(row), 0, extent.columns);
    add_steps<steps>(hn::CappedTag<T, 1>(), weights, right, sums.row<T>(row), done, extent.columns);
  }
}

template <class T>
void stream_product(Extent extent, std::int64_t depth, const ConstTile& left,
                    const ConstTile& right, const Tile& sums) {
  // Each is a stream for the processor to prefetch, and its weight takes a register.
  constexpr std::int64_t band = 8;

  std::int64_t step = 0;
  for (; step + band <= depth; step += band) {
    add_band<T, band>(extent, left.from(0, step), right.from(step, 0), sums);
  }
  for (; step < depth; ++step) {
    add_band<T, 1>(extent, left.from(0, step), right.from(step, 0), sums);
  }
}

using Doubles = hn::ScalableTag<double>;

constexpr std::int64_t double_lanes = hn::MaxLanes(Doubles());
constexpr std::int64_t double_tile_vectors = vector_registers > 16 ? 4 : 2;

template <std::int64_t rows>
HWY_NOINLINE void add_double_tile(std::int64_t depth, ConstTile left, ConstTile panel, Tile sums) {
  constexpr std::int64_t vectors = double_tile_vectors;
  const auto address = [&](std::int64_t index) {
    return sums.row<double>(index / vectors) + index % vectors * double_lanes;
  };

  VectorsOf<Doubles, rows * vectors> held;
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    held[index] = hn::LoadU(Doubles(), address(index));
  }

#pragma GCC unroll 2
  for (std::int64_t step = 0; step < depth; ++step) {
    VectorsOf<Doubles, vectors> terms;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      terms[vector] = hn::LoadU(Doubles(), panel.row<double>(step) + vector * double_lanes);
    }

#pragma GCC unroll 6
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto factor = hn::Set(Doubles(), left.row<double>(row)[step]);
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        auto& sum = held[row * vectors + vector];
        sum = hn::MulAdd(factor, terms[vector], sum);
      }
    }
  }

#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    hn::StoreU(held[index], Doubles(), address(index));
  }
}

void add_double_tiles(Extent extent, std::int64_t depth, const ConstTile& left,
                      const ConstTile& panel, const Tile& sums) {
  static constexpr std::array tiles = {add_double_tile<1>, add_double_tile<2>, add_double_tile<3>,
                                       add_double_tile<4>, add_double_tile<5>, add_double_tile<6>};

  for (std::int64_t row = 0; row < extent.rows; row += std::ssize(tiles)) {
    const std::int64_t height = std::min<std::int64_t>(std::ssize(tiles), extent.rows - row);
    tiles[height - 1](depth, left.from(row, 0), panel, sums.from(row, 0));
  }
}

AddProduct find_streamed_product(DataType dtype) {
  return dtype == DataType::float32 ? stream_product<float> : stream_product<double>;
}

const DoubleMicroKernel* find_double_micro_kernel() {
  static constexpr DoubleMicroKernel found{double_tile_vectors * double_lanes, add_double_tiles};
  static_assert(found.panel_columns <= most_double_panel_columns);
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_streamed_product);
HWY_EXPORT(find_double_micro_kernel);

AddProduct streamed_product(DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_streamed_product)(dtype);
}

const DoubleMicroKernel& double_micro_kernel() {
  return *HWY_DYNAMIC_DISPATCH(find_double_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
