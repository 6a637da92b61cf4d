#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cpu/reduce/microkernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/microkernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/part-inl.h"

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
  for_each_vector(length - first, [&](std::int64_t rest, auto count) HWY_ATTR {
    result = combine(result, padded(term(first + rest, count), count, identity));
  });
  return result;
}

/// Long rows are summed in parts, so that their rounding error does not grow with their length.
template <class Term>
HWY_INLINE float sum(Range columns, const Term& term) {
  constexpr std::int64_t part_length = 256 * lanes;

  double total = 0;
  for (std::int64_t start = columns.first, end = 0; start < columns.end(); start = end) {
    end = std::min((start | (part_length - 1)) + 1, columns.end());
    const Vector part = fold<add>(end - start, 0, [&](std::int64_t first, auto count) HWY_ATTR {
      return term(start + first, count);
    });
    total += hn::GetLane(hn::SumOfLanes(Floats(), part));
  }
  return static_cast<float>(total);
}

template <class Term>
HWY_INLINE float sum(std::int64_t length, const Term& term) {
  return sum(Range{0, length}, term);
}

HWY_INLINE Vector larger(Vector x, Vector y) {
  return hn::Max(x, y);
}

/// It may miss a NaN, which still reaches the row's sum and so all its results.
HWY_INLINE float largest(const float* row, std::int64_t length) {
  const Vector peaks = fold<larger>(length, -infinity,
                                    [&](std::int64_t first, auto count)
                                        HWY_ATTR { return load(row + first, count); });
  return hn::GetLane(hn::MaxOfLanes(Floats(), peaks));
}

/// A block of rows stays in the first-level cache.
constexpr std::int64_t block_floats = 2048;

/// What one of a row's steps leaves to the next.
struct Kept {
  /// Its peak or its mean.
  float shift;
  float total;
};

/// Calls `step(row, kept)` for each row and each step in turn.
///
/// A step ends in a long chain of dependent instructions, which the next would wait for. So each
/// goes over as many rows as the first-level cache holds, and their chains overlap.
template <class... Step>
HWY_INLINE void for_each_row(Extent extent, const Step&... step) {
  constexpr std::int64_t most_rows = 16;
  const Partition blocks(extent.rows, std::min(block_floats / (extent.columns + 1), most_rows));
  std::array<Kept, most_rows> kept;

  for (std::int64_t block = 0; block < blocks.count(); ++block) {
    const Range rows = blocks[block];
    const auto pass = [&](const auto& one_step) HWY_ATTR {
      for (std::int64_t row = 0; row < rows.count; ++row) {
        one_step(rows.first + row, kept[row]);
      }
    };
    (pass(step), ...);
  }
}

/// `exp(value - peak)`. A weight that is only ever added to the peak's own may be flushed.
template <bool is_returned>
HWY_INLINE Vector weight_of(Vector value, Vector peak) {
  const Vector exponent = (value - peak) * splat(log2_e);
  return is_returned ? gradual_decay(exponent) : decay(exponent);
}

/// Writes `exp(input - peak)` and returns its sum.
template <bool is_returned>
HWY_INLINE float exponentiate(const float* input, float* output, Range columns, float peak) {
  return sum(columns, [&](std::int64_t first, auto count) HWY_ATTR {
    // The steps before and after this one are too brief to hide a wait for memory.
    if constexpr (is_returned) {
      __builtin_prefetch(input + first + block_floats);
      __builtin_prefetch(output + first + block_floats);
    }

    const Vector weight = weight_of<is_returned>(load(input + first, count), splat(peak));
    store(weight, output + first, count);
    return weight;
  });
}

/// Writes `function` of each vector of a row.
template <class Function>
HWY_INLINE void map(const float* input, float* output, std::int64_t length,
                    const Function& function) {
  for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
    store(function(load(input + first, count)), output + first, count);
  });
}

float softmax_numerators(std::int64_t rows, Range columns, const Tile& scores, const float* sinks,
                         float* reciprocals) {
  float lowest_peak = infinity;
  for_each_row(
      {rows, columns.count},
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const float peak = largest(scores.row<float>(row) + columns.first, columns.count);
        kept.shift = sinks == nullptr ? peak : std::max(peak, sinks[row]);
      },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        auto* values = scores.row<float>(row);
        const float total = exponentiate<false>(values, values, columns, kept.shift);
        reciprocals[row] =
            1 / (sinks == nullptr ? total : total + std::exp(sinks[row] - kept.shift));
        lowest_peak = std::min(lowest_peak, kept.shift);
      });
  return lowest_peak;
}

float longest_row(Extent extent, const ConstTile& rows) {
  // A maximum may miss a NaN, which the sum of all squares keeps.
  Vector most = splat(0);
  Vector total = splat(0);
  const auto note = [&](Vector squares) HWY_ATTR {
    most = larger(most, squares);
    total = total + squares;
  };

  if (rows.column_stride == float_bytes) {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      Vector squares = splat(0);
      for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
        const Vector term = load(rows.row<float>(row) + first, count);
        squares = hn::MulAdd(term, term, squares);
      });
      note(hn::SumOfLanes(Floats(), squares));
    }
  } else {
    // A lane follows each row, if those are neighbours.
    const Partition bands(extent.rows, rows.row_stride == float_bytes ? lanes : 1);
    for (std::int64_t band = 0; band < bands.count(); ++band) {
      Vector squares = splat(0);
      for (std::int64_t column = 0; column < extent.columns; ++column) {
        const Vector term = load(&rows.at<float>(bands[band].first, column), bands[band].count);
        squares = hn::MulAdd(term, term, squares);
      }
      note(squares);
    }
  }

  const bool is_finite = std::isfinite(hn::GetLane(hn::SumOfLanes(Floats(), total)));
  return is_finite ? std::sqrt(hn::GetLane(hn::MaxOfLanes(Floats(), most))) : infinity;
}

bool are_finite(Extent extent, const ConstTile& rows) {
  // Zero times anything else is NaN.
  Vector probe = splat(0);
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    Vector of_row = splat(0);
    for_each_vector(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
      of_row = hn::MulAdd(load(rows.row<float>(row) + first, count), splat(0), of_row);
    });
    probe = probe + of_row;
  }
  return hn::AllTrue(Floats(), probe == splat(0));
}

void softmax(Extent extent, const ConstTile& input, const Tile& output) {
  for_each_row(
      extent,
      [&](std::int64_t row, Kept& kept)
          HWY_ATTR { kept.shift = largest(input.row<float>(row), extent.columns); },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        kept.total = exponentiate<true>(input.row<float>(row), output.row<float>(row),
                                        {0, extent.columns}, kept.shift);
      },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const Vector factor = splat(1 / kept.total);
        map(output.row<float>(row), output.row<float>(row), extent.columns,
            [&](Vector weight) HWY_ATTR { return weight * factor; });
      });
}

// A log-softmax counts the peaks apart from the rest of its sum, which a 1 would round away. That
// rest is all that a confident row's peak gives.

HWY_INLINE Vector one_at_peak(Vector value, Vector peak) {
  return hn::IfThenElseZero(value == peak, splat(1));
}

/// NaN at a peak that is not finite.
template <bool is_returned = true>
HWY_INLINE Vector weight_below_peak(Vector value, Vector peak) {
  return hn::IfThenZeroElse(value - peak == splat(0), weight_of<is_returned>(value, peak));
}

/// The sum of a row's weights, less 1.
template <bool is_returned>
HWY_INLINE float sum_beyond_one(const float* values, std::int64_t length, Vector peak) {
  auto peaks = hn::Zero(Integers());
  const float rest = sum(length, [&](std::int64_t first, auto count) HWY_ATTR {
    const Vector value = padded(load(values + first, count), count, -infinity);
    peaks = hn::IfThenElse(hn::RebindMask(Integers(), value == peak),
                           peaks + hn::Set(Integers(), 1), peaks);
    return weight_below_peak<is_returned>(value, peak);
  });
  return rest + (hn::GetLane(hn::SumOfLanes(Floats(), hn::ConvertTo(Floats(), peaks))) - 1);
}

void log_softmax(Extent extent, const ConstTile& input, const Tile& output) {
  // Beside a larger sum, subnormal weights are lost anyway.
  constexpr float least_flushing_sum = 0x1p-64F;

  for_each_row(
      extent,
      [&](std::int64_t row, Kept& kept)
          HWY_ATTR { kept.shift = largest(input.row<float>(row), extent.columns); },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const auto* values = input.row<float>(row);
        kept.total = sum_beyond_one<false>(values, extent.columns, splat(kept.shift));
        if (kept.total < least_flushing_sum) {
          kept.total = sum_beyond_one<true>(values, extent.columns, splat(kept.shift));
        }
      },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const Vector peak = splat(kept.shift);
        const Vector log_total = logarithm_of_one_plus(splat(kept.total));
        map(input.row<float>(row), output.row<float>(row), extent.columns,
            [&](Vector value) HWY_ATTR { return value - peak - log_total; });
      });
}

template <bool logarithmic>
void softmax_of_columns(Extent extent, const ConstTile& input, const Tile& output) {
  for (std::int64_t first = 0; first < extent.columns; first += lanes) {
    const Part part = lanes_between(0, extent.columns - first);
    Vectors<longest_softmax_column> values;

    Vector peak = splat(-infinity);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      values[row] = load(input.row<float>(row) + first, part);
      peak = larger(peak, values[row]);
    }

    Vector total = splat(0);
    Vector peaks = splat(0);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      if constexpr (logarithmic) {
        total = total + weight_below_peak(values[row], peak);
        peaks = peaks + one_at_peak(values[row], peak);
        values[row] = values[row] - peak;
      } else {
        values[row] = weight_of<true>(values[row], peak);
        total = total + values[row];
      }
    }

    const Vector scale =
        logarithmic ? logarithm_of_one_plus(total + (peaks - splat(1))) : reciprocal(total);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      store(logarithmic ? values[row] - scale : values[row] * scale, output.row<float>(row) + first,
            part);
    }
  }
}

/// Whether float32 has lost digits of a row's deviations. The mean is off by a rounding of its own
/// size, which the division magnifies; and squares can leave the range.
bool needs_doubles(double mean, double variance, double epsilon) {
  // The mean of a row of activations is within a few deviations of zero.
  constexpr double most_deviations = 16;
  const double spread = variance + epsilon;

  const bool is_in_range = spread > 0x1p-100 && spread < infinity;
  return !is_in_range || mean * mean > most_deviations * most_deviations * variance;
}

HWY_NOINLINE void normalize_in_doubles(const float* input, float* output, std::int64_t length,
                                       float epsilon, bool centered) {
  // The compiler makes vectors of the chains.
  const auto mean_of = [&](const auto& term) {
    std::array<double, 16> chains{};
    std::int64_t first = 0;

    for (; first + std::ssize(chains) <= length; first += std::ssize(chains)) {
      for (std::size_t chain = 0; chain < chains.size(); ++chain) {
        chains[chain] += term(input[first + chain]);
      }
    }
    for (; first < length; ++first) {
      chains[0] += term(input[first]);
    }
    return std::accumulate(chains.begin(), chains.end(), 0.0) / static_cast<double>(length);
  };

  const double mean = centered ? mean_of([](double x) { return x; }) : 0;
  const double variance = mean_of([=](double x) { return (x - mean) * (x - mean); });
  const double factor = 1 / std::sqrt(variance + epsilon);

  for (std::int64_t index = 0; index < length; ++index) {
    output[index] = static_cast<float>((input[index] - mean) * factor);
  }
}

void normalize(Extent extent, const ConstTile& input, const Tile& output, float epsilon,
               bool centered) {
  const auto length = static_cast<float>(extent.columns);

  for_each_row(
      extent,
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const auto* values = input.row<float>(row);
        const auto value = [&](std::int64_t first, auto count)
                               HWY_ATTR { return load(values + first, count); };
        kept.shift = centered ? sum(extent.columns, value) / length : 0;
      },
      // A second pass, since the mean of squares less the squared mean would cancel.
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const auto* values = input.row<float>(row);
        kept.total = sum(extent.columns, [&](std::int64_t first, auto count) HWY_ATTR {
          const Vector deviation = load(values + first, count) - splat(kept.shift);
          return deviation * deviation;
        });
      },
      [&](std::int64_t row, Kept& kept) HWY_ATTR {
        const float variance = kept.total / length;
        if (HWY_UNLIKELY(needs_doubles(kept.shift, variance, epsilon))) {
          normalize_in_doubles(input.row<float>(row), output.row<float>(row), extent.columns,
                               epsilon, centered);
          return;
        }

        const Vector mean = splat(kept.shift);
        const Vector factor = splat(1 / std::sqrt(variance + epsilon));
        map(input.row<float>(row), output.row<float>(row), extent.columns,
            [&](Vector value) HWY_ATTR { return (value - mean) * factor; });
      });
}

const RowRoutines* find_routines() {
  static constexpr RowRoutines routines{{softmax, softmax_of_columns<false>},
                                        {log_softmax, softmax_of_columns<true>},
                                        softmax_numerators,
                                        longest_row,
                                        are_finite,
                                        normalize};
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
