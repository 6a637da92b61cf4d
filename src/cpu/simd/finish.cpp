#include "cpu/simd/finish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/finish.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

template <std::int64_t vectors>
HWY_INLINE void finish_run(Finish steps, std::int64_t filter, float* plane, Range positions) {
  const SideBySide<vectors> place{positions.first,
                                  lanes_between(0, positions.count - (vectors - 1) * lanes)};
  Vectors<vectors> sums;
#pragma GCC unroll 8
  for (std::int64_t vector = 0; vector < vectors; ++vector) {
    sums[vector] = place.read(plane, vector);
  }

  finish_tile<1>(sums, place, steps, filter);
  write_tile<1>(sums, place, plane, 0);
}

void finish_block(Finish steps, Range filters, Range positions, float* planes,
                  std::int64_t plane_stride) {
  constexpr std::int64_t vectors = 8;

  for (std::int64_t filter = filters.first; filter < filters.end(); ++filter) {
    float* plane = planes + filter * plane_stride;
    std::int64_t first = positions.first;

    for (; first + vectors * lanes <= positions.end(); first += vectors * lanes) {
      finish_run<vectors>(steps, filter, plane, {first, vectors * lanes});
    }
    for (; first < positions.end(); first += lanes) {
      finish_run<1>(steps, filter, plane, {first, positions.end() - first});
    }
  }
}

FinishRoutine find_finish_routine() {
  return finish_block;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_finish_routine);

FinishRoutine finish_routine() {
  return HWY_DYNAMIC_DISPATCH(find_finish_routine)();
}

}  // namespace headrace::cpu::simd
#endif
