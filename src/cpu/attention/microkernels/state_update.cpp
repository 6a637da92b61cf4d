#include "cpu/attention/microkernels/state_update.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/microkernels/state_update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Enough sums to hide the latency of a multiply-add, while a band of 128 rows still fits the
/// first-level cache.
constexpr std::int64_t band_vectors = 4;
constexpr std::int64_t band_columns = band_vectors * lanes;

template <class Body>
HWY_INLINE void for_each_of_band(const Body& body) {
#pragma GCC unroll 4
  for (std::int64_t index = 0; index < band_vectors; ++index) {
    body(index);
  }
}

/// `sums[index]` becomes the sum over the rows of `factors[row] * cell(row, index)`.
template <class Cell>
HWY_INLINE void weigh_rows(std::int64_t depth, const float* factors, Vectors<band_vectors>& sums,
                           const Cell& cell) {
  for_each_of_band([&](std::int64_t index) HWY_ATTR { sums[index] = splat(0); });

  for (std::int64_t row = 0; row < depth; ++row) {
    const Vector factor = splat(factors[row]);
    for_each_of_band([&](std::int64_t index) HWY_ATTR {
      sums[index] = hn::MulAdd(factor, cell(row, index), sums[index]);
    });
  }
}

void update_state(const StateUpdate& given) {
  // Stores into the band cannot change a copy, so its fields stay in registers.
  const StateUpdate step = given;

  const auto count_of = [&](std::int64_t index) {
    return std::clamp<std::int64_t>(step.columns - index * lanes, 0, lanes);
  };
  const auto place = [&](std::int64_t row, std::int64_t index) {
    return step.band + row * band_columns + index * lanes;
  };
  const auto decayed = [&](std::int64_t row, std::int64_t index) HWY_ATTR {
    return splat(step.decay[row * step.decay_stride]) * load(place(row, index));
  };

  Vectors<band_vectors> news;
  for_each_of_band([&](std::int64_t index) HWY_ATTR {
    const std::int64_t count = count_of(index);
    news[index] = count == 0 ? splat(0) : load(step.value + index * lanes, count);
  });

  Vectors<band_vectors> sums;
  if (step.rate != nullptr) {
    weigh_rows(step.depth, step.key, sums, decayed);
    for_each_of_band([&](std::int64_t index) HWY_ATTR {
      news[index] = splat(*step.rate) * (news[index] - sums[index]);
    });
  }

  for (std::int64_t query = 0; query < step.query_count; ++query) {
    // The first query reads each cell as it is updated.
    if (query == 0) {
      weigh_rows(
          step.depth, step.queries, sums, [&](std::int64_t row, std::int64_t index) HWY_ATTR {
            const Vector cell = hn::MulAdd(splat(step.key[row]), news[index], decayed(row, index));
            store(cell, place(row, index));
            return cell;
          });
    } else {
      weigh_rows(step.depth, step.queries + query * step.depth, sums,
                 [&](std::int64_t row, std::int64_t index)
                     HWY_ATTR { return load(place(row, index)); });
    }

    for_each_of_band([&](std::int64_t index) HWY_ATTR {
      if (const std::int64_t count = count_of(index); count > 0) {
        store(sums[index], step.results + query * step.result_stride + index * lanes, count);
      }
    });
  }
}

StateUpdater find_state_updater() {
  return {band_columns, update_state};
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_state_updater);

StateUpdater state_updater() {
  return HWY_DYNAMIC_DISPATCH(find_state_updater)();
}

}  // namespace headrace::cpu::simd
#endif
