#include "cpu/simd/taps.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

enum class Combination : std::uint8_t { add, multiply_add, maximum };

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
      } else {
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

void repeat(std::span<const std::int32_t> indices, const float* source, float* target) {
  const std::int32_t* table = indices.data();
  const std::int64_t length = std::ssize(indices);

  for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
    const std::int32_t start = table[first];
    const Vector near = load(source + start, lanes_between(0, table[length - 1] + 1 - start));

    const auto places =
        hn::BitCast(Integers(), load(reinterpret_cast<const float*>(table + first), count));
    const auto offsets = hn::Max(places - hn::Set(Integers(), start), hn::Zero(Integers()));
    store(hn::TableLookupLanes(near, hn::IndicesFromVec(Floats(), offsets)), target + first, count);
  });
}

void interleave_rows(Extent extent, const ConstTile& even, const ConstTile& odd,
                     const Tile& target) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* evens = even.row<float>(row);
    const auto* odds = odd.row<float>(row);
    auto* results = target.row<float>(row);

    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      Vector lower = load(evens + first, count);
      Vector upper = load(odds + first, count);
      interleave(lower, upper);
      store(lower, results + 2 * first, lanes_between(0, 2 * number_of(count)));
      store(upper, results + 2 * first + lanes, lanes_between(0, 2 * number_of(count) - lanes));
    });
  }
}

/// A pool reads several rows at once, and the processor does not foresee that they are one stream.
constexpr std::int64_t prefetch_floats = 2048;

/// `stride` is that along the width.
template <std::int64_t stride>
HWY_INLINE void pool_row(const float* top, std::int64_t rows, const WindowAxis& width,
                         float* output) {
  for (std::int64_t column = 0; column < width.output; column += lanes) {
    const std::int64_t left = column * stride - width.padding_before;
    const Overlap overlap(left, width.input);
    Vector largest = splat(-infinity);

    for (std::int64_t row = 0; row < rows; ++row) {
      const float* ahead = top + row * width.input + left + prefetch_floats;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + (stride - 1) * lanes);

      for (std::int64_t tap = 0; tap < width.taps; ++tap) {
        const float* source = top + row * width.input + left + tap;
        Vector seen = padded(load(source, overlap.part(tap)), overlap.part(tap), -infinity);

        if constexpr (stride == 2) {
          const Part upper = overlap.part(tap + lanes);
          seen = even_lanes(seen, padded(load(source + lanes, upper), upper, -infinity));
        }
        largest = maximum(largest, seen);
      }
    }
    store(largest, output + column, lanes_between(0, width.output - column));
  }
}

template <std::int64_t stride>
void pool_block(const PoolBlock& block) {
  const auto [height, width, planes, rows, input, output, strides] = block;

  for (std::int64_t plane = planes.first; plane < planes.end(); ++plane) {
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      const std::int64_t top = std::max<std::int64_t>(height.locate(row, 0), 0);
      const std::int64_t bottom = std::min(height.locate(row, height.taps), height.input);

      pool_row<stride>(input + plane * strides.input + top * width.input, bottom - top, width,
                       output + plane * strides.output + row * width.output);
    }
  }
}

PoolRoutine find_maximum_pool(const Window& window) {
  if (window.size() != 2 || window[0].dilation != 1 || window[1].dilation != 1 ||
      window[1].stride > 2 || window[1].taps + 2 * lanes > Overlap::most_columns) {
    return nullptr;
  }
  return window[1].stride == 1 ? pool_block<1> : pool_block<2>;
}

const TapRoutines* find_tap_routines() {
  static constexpr TapRoutines found{combine<Combination::add>,
                                     combine<Combination::multiply_add>,
                                     combine<Combination::maximum>,
                                     interpolate,
                                     repeat,
                                     interleave_rows,
                                     find_maximum_pool};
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
