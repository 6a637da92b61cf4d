#include "cpu/simd/taps.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

void multiply_add(std::int64_t length, float weight, const float* source, float* target) {
  for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
    store(hn::MulAdd(splat(weight), load(source + first, count), load(target + first, count)),
          target + first, count);
  });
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

const TapRoutines* find_tap_routines() {
  static constexpr TapRoutines found{multiply_add, interpolate, repeat};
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
