#include <algorithm>
#include <cmath>

#include "cpu/simd/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Combines `term(first, count)` over a row, in an order that depends on its length alone. Four
/// chains hide the latency of `combine`.
template <auto combine, class Term>
HWY_INLINE Vector fold(std::int64_t length, float identity, const Term& term) {
  Vectors<4> chains = {splat(identity), splat(identity), splat(identity), splat(identity)};

  std::int64_t first = 0;
  for (; first + 4 * lanes <= length; first += 4 * lanes) {
#pragma GCC unroll 4
    for (std::int64_t chain = 0; chain < 4; ++chain) {
      chains[chain] = combine(chains[chain], term(first + chain * lanes, Whole()));
    }
  }

  Vector result = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  for (; first < length; first += lanes) {
    const std::int64_t count = std::min(lanes, length - first);
    result = combine(result, padded(term(first, count), count, identity));
  }
  return result;
}

/// Long rows are summed in parts, so that their rounding error does not grow with their length.
template <class Term>
HWY_INLINE float sum(std::int64_t length, const Term& term) {
  constexpr std::int64_t part_length = 256 * lanes;

  double total = 0;
  for (std::int64_t start = 0; start < length; start += part_length) {
    const Vector part = fold<add>(std::min(part_length, length - start), 0,
                                  [&](std::int64_t first, auto count)
                                      HWY_ATTR { return term(start + first, count); });
    total += hn::GetLane(hn::SumOfLanes(Floats(), part));
  }
  return static_cast<float>(total);
}

HWY_INLINE Vector larger(Vector x, Vector y) {
  return hn::Max(x, y);
}

/// In every lane. It may miss a NaN, which still reaches the row's sum and so all its results.
HWY_INLINE Vector largest(const float* row, std::int64_t length) {
  return hn::MaxOfLanes(Floats(), fold<larger>(length, -infinity,
                                               [&](std::int64_t first, auto count)
                                                   HWY_ATTR { return load(row + first, count); }));
}

/// Writes `exp(input - peak)` and returns its sum.
HWY_INLINE float exponentiate(const float* input, float* output, std::int64_t length, Vector peak) {
  return sum(length, [&](std::int64_t first, auto count) HWY_ATTR {
    const Vector weight = decay((load(input + first, count) - peak) * splat(log2_e));
    store(weight, output + first, count);
    return weight;
  });
}

void softmax_numerators(Extent extent, const Tile& rows, float* reciprocals) {
  // All peaks come first, so that no row waits for the end of its own chain of maxima.
  float* peaks = reciprocals;
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    peaks[row] = hn::GetLane(largest(rows.row<float>(row), extent.columns));
  }
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* values = rows.row<float>(row);
    reciprocals[row] = 1 / exponentiate(values, values, extent.columns, splat(peaks[row]));
  }
}

void softmax(Extent extent, const ConstTile& input, const Tile& output) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* values = input.row<float>(row);
    auto* results = output.row<float>(row);

    const Vector peak = largest(values, extent.columns);
    const Vector factor = splat(1 / exponentiate(values, results, extent.columns, peak));
    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      store(load(results + first, count) * factor, results + first, count);
    });
  }
}

void log_softmax(Extent extent, const ConstTile& input, const Tile& output) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* values = input.row<float>(row);
    auto* results = output.row<float>(row);

    const Vector peak = largest(values, extent.columns);
    const float total = sum(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      return decay((load(values + first, count) - peak) * splat(log2_e));
    });

    const Vector shift = splat(std::log(total));
    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      store(load(values + first, count) - peak - shift, results + first, count);
    });
  }
}

void normalize(Extent extent, const ConstTile& input, const Tile& output, float epsilon,
               bool centered) {
  const auto length = static_cast<float>(extent.columns);

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* values = input.row<float>(row);
    auto* results = output.row<float>(row);

    const auto value = [&](std::int64_t first, auto count)
                           HWY_ATTR { return load(values + first, count); };
    const Vector mean = splat(centered ? sum(extent.columns, value) / length : 0);

    // A second pass, since the mean of squares less the squared mean would cancel.
    const float squares = sum(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      const Vector deviation = value(first, count) - mean;
      return deviation * deviation;
    });

    const Vector factor = splat(1 / std::sqrt(squares / length + epsilon));
    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      store((value(first, count) - mean) * factor, results + first, count);
    });
  }
}

const RowRoutines* find_routines() {
  static constexpr RowRoutines routines{softmax, log_softmax, softmax_numerators, normalize};
  return &routines;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_routines);

const RowRoutines& row_routines() {
  return *HWY_DYNAMIC_DISPATCH(find_routines)();
}

}  // namespace headrace::cpu::simd
#endif
