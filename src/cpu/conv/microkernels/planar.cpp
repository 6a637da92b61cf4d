#include "cpu/conv/microkernels/planar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/planar.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// The sums fill the registers, but past 8 vectors their addresses would not fit.
constexpr std::int64_t vectors_for(std::int64_t filters) {
  return std::min<std::int64_t>(tile_rows * tile_vectors / filters, 8);
}

/// Of its two kinds of factors, it holds those in registers that are fewer.
template <std::int64_t filters, std::int64_t vectors>
HWY_INLINE void add_step(Vector* sums, const std::array<const float*, vectors>& pixels,
                         std::int64_t offset, const float* weights) {
  constexpr bool holds_weights = filters <= vectors;
  constexpr std::int64_t fewer = std::min(filters, vectors);
  constexpr std::int64_t more = std::max(filters, vectors);

  const auto factor = [&](bool is_weight, std::int64_t index) HWY_ATTR {
    return is_weight ? splat(weights[index]) : load(pixels[index] + offset);
  };

  Vectors<fewer> held;
#pragma GCC unroll 4
  for (std::int64_t index = 0; index < fewer; ++index) {
    held[index] = factor(holds_weights, index);
  }

#pragma GCC unroll 8
  for (std::int64_t outer = 0; outer < more; ++outer) {
    const Vector passing = factor(!holds_weights, outer);
#pragma GCC unroll 4
    for (std::int64_t inner = 0; inner < fewer; ++inner) {
      Vector& sum = sums[holds_weights ? inner * vectors + outer : outer * vectors + inner];
      sum = accumulate(sum, passing, held[inner]);
    }
  }
}

template <std::int64_t filters>
void multiply_planes(const PlanarProduct& product) {
  constexpr std::int64_t vectors = vectors_for(filters);
  const std::int64_t count = std::ssize(product.vectors);
  const Partition passes(std::ssize(product.steps), product.pass_depth);

  for (std::int64_t first = 0; first < count; first += vectors) {
    // A last tile repeats its last vector.
    std::array<const float*, vectors> pixels;
#pragma GCC unroll 8
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      pixels[vector] = product.planes + product.vectors[std::min(first + vector, count - 1)];
      keep_in_register(pixels[vector]);
    }

    const float* weights = product.weights;
    const std::int64_t weight_stride = product.weight_stride;

    for (std::int64_t pass = 0; pass < passes.count(); ++pass) {
      Vectors<filters * vectors> sums;
      SumTile<filters, vectors>::fill(sums, 0);

      for (const std::int32_t offset :
           product.steps.subspan(passes[pass].first, passes[pass].count)) {
        add_step<filters, vectors>(sums, pixels, offset, weights);
        weights += weight_stride;
      }

      const bool adds_bias = pass + 1 == passes.count() && product.bias != nullptr;
      SumTile<filters, vectors>::for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
        const std::int64_t filter = index / vectors;
        const std::int64_t vector = first + index % vectors;
        float* result = product.result + filter * product.result_stride + vector * lanes;

        if (vector < count) {
          const Vector total = pass == 0 ? sum : sum + load(result);
          store(adds_bias ? total + splat(product.bias[filter]) : total, result);
        }
      });
    }
  }
}

void multiply_any_planes(const PlanarProduct& product) {
  static constexpr std::array<PlanarRoutine, most_planar_filters> routines = {
      multiply_planes<1>, multiply_planes<2>, multiply_planes<3>, multiply_planes<4>};
  routines[product.filters - 1](product);
}

PlanarRoutine find_planar_routine() {
  return multiply_any_planes;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_planar_routine);

PlanarRoutine planar_routine() {
  return HWY_DYNAMIC_DISPATCH(find_planar_routine)();
}

}  // namespace headrace::cpu::simd
#endif
