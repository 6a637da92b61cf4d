#include "cpu/simd/taps.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

enum class Combination : std::uint8_t { copy, add, multiply_add, maximum };

constexpr std::int64_t any_step = 0;

constexpr std::int64_t number_of(Whole /*count*/) {
  return lanes;
}

constexpr std::int64_t number_of(std::int64_t count) {
  return count;
}

/// Reads nothing past the last of the `count` elements.
template <std::int64_t known_step, class Count>
HWY_INLINE Vector load_spaced(const float* source, std::int64_t step, Count count) {
  if constexpr (known_step == 1) {
    return load(source, count);
  }

#if HWY_TARGET != HWY_SCALAR
  if constexpr (known_step == 2) {
    const std::int64_t span = 2 * number_of(count) - 1;
    const Vector upper = span > lanes ? load(source + lanes, span - lanes) : splat(0);
    return hn::ConcatEven(Floats(), upper, load(source, std::min(span, lanes)));
  }
#endif

  std::array<float, lanes> elements{};
  for (std::int64_t lane = 0; lane < number_of(count); ++lane) {
    elements[lane] = source[lane * step];
  }
  return load(elements.data());
}

/// `run` is a copy, which the stores cannot be suspected of changing.
template <Combination combination, std::int64_t known_step>
void combine_spaced(const TapRun run) {
  for (std::int64_t row = 0; row < run.extent.rows; ++row) {
    const float* source = run.source + row * run.source_stride;
    float* target = run.target + row * run.target_stride;
    const Vector weight =
        splat(combination == Combination::multiply_add ? run.weights[row * run.weight_stride] : 0);

    for_each_vector(run.extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      Vector value = load_spaced<known_step>(source + first * run.step, run.step, count);

      if constexpr (combination == Combination::add) {
        value += load(target + first, count);
      } else if constexpr (combination == Combination::multiply_add) {
        value = hn::MulAdd(weight, value, load(target + first, count));
      } else if constexpr (combination == Combination::maximum) {
        value = maximum(load(target + first, count), value);
      }
      store(value, target + first, count);
    });
  }
}

template <Combination combination>
void combine(const TapRun& run) {
  if (run.step == 1) {
    combine_spaced<combination, 1>(run);
  } else if (run.step == 2) {
    combine_spaced<combination, 2>(run);
  } else {
    combine_spaced<combination, any_step>(run);
  }
}

void interpolate(Extent extent, const std::int32_t* indices, const float* weights,
                 const float* source, float* target) {
  for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
    Vector sum = splat(0);

    for (std::int64_t tap = 0; tap < extent.rows; ++tap) {
      const std::int64_t entry = tap * extent.columns + first;

      // Lanes past the count get the index 0.
      const auto places =
          hn::BitCast(Integers(), load(reinterpret_cast<const float*>(indices + entry), count));
      sum =
          hn::MulAdd(load(weights + entry, count), hn::GatherIndex(Floats(), source, places), sum);
    }
    store(sum, target + first, count);
  });
}

const TapRoutines* find_tap_routines() {
  static constexpr TapRoutines found{combine<Combination::copy>, combine<Combination::add>,
                                     combine<Combination::multiply_add>,
                                     combine<Combination::maximum>, interpolate};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_tap_routines);

const TapRoutines& tap_routines() {
  return *HWY_DYNAMIC_DISPATCH(find_tap_routines)();
}

}  // namespace headrace::cpu::simd
#endif
