#include "cpu/simd/winograd.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, ±a, ±b and infinity. With these two, which are nearly
// reciprocal, the error is a fraction of what the textbook's 1 and 2 give, and their powers are
// still exact.
constexpr float a = 0.625F;
constexpr float b = 1.5F;

// Each of these three transforms one axis in place. Its values lie `step` apart.

template <std::int64_t step>
HWY_INLINE void transform_taps(Vector* values) {
  const Vector first = values[0];
  const Vector middle = values[step];
  const Vector last = values[2 * step];

  // A division rounds once, where a product with the reciprocal would add a bias.
  const Vector even_a = hn::MulAdd(splat(a * a), last, first);
  const Vector even_b = hn::MulAdd(splat(b * b), last, first);
  const Vector divisor_a = splat(2 * a * a * (a * a - b * b));
  const Vector divisor_b = splat(2 * b * b * (b * b - a * a));

  values[0] = first / splat(a * a * b * b);
  values[step] = hn::MulAdd(splat(a), middle, even_a) / divisor_a;
  values[2 * step] = hn::NegMulAdd(splat(a), middle, even_a) / divisor_a;
  values[3 * step] = hn::MulAdd(splat(b), middle, even_b) / divisor_b;
  values[4 * step] = hn::NegMulAdd(splat(b), middle, even_b) / divisor_b;
  values[5 * step] = last;
}

template <std::int64_t step>
HWY_INLINE void transform_seen(Vector* values) {
  const Vector product = splat(a * a * b * b);
  const Vector sum = splat(a * a + b * b);
  const Vector even_a = hn::NegMulAdd(splat(b * b), values[2 * step], values[4 * step]);
  const Vector odd_a = hn::NegMulAdd(splat(b * b), values[step], values[3 * step]);
  const Vector even_b = hn::NegMulAdd(splat(a * a), values[2 * step], values[4 * step]);
  const Vector odd_b = hn::NegMulAdd(splat(a * a), values[step], values[3 * step]);

  values[0] =
      hn::MulAdd(product, values[0], hn::NegMulAdd(sum, values[2 * step], values[4 * step]));
  values[5 * step] =
      hn::MulAdd(product, values[step], hn::NegMulAdd(sum, values[3 * step], values[5 * step]));
  values[step] = hn::MulAdd(splat(a), odd_a, even_a);
  values[2 * step] = hn::NegMulAdd(splat(a), odd_a, even_a);
  values[3 * step] = hn::MulAdd(splat(b), odd_b, even_b);
  values[4 * step] = hn::NegMulAdd(splat(b), odd_b, even_b);
}

template <std::int64_t step>
HWY_INLINE void transform_products(Vector* values) {
  const Vector even_a = values[step] + values[2 * step];
  const Vector odd_a = values[step] - values[2 * step];
  const Vector even_b = values[3 * step] + values[4 * step];
  const Vector odd_b = values[3 * step] - values[4 * step];

  values[0] = values[0] + even_a + even_b;
  values[step] = hn::MulAdd(splat(a), odd_a, splat(b) * odd_b);
  values[2 * step] = hn::MulAdd(splat(a * a), even_a, splat(b * b) * even_b);
  values[3 * step] =
      hn::MulAdd(splat(a * a * a), odd_a, hn::MulAdd(splat(b * b * b), odd_b, values[5 * step]));
}

void transform_filters(const float* taps, std::int64_t count, float* terms) {
  for (std::int64_t first = 0; first < count; first += lanes) {
    Vectors<winograd_terms> values;
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      values[tap / 3 * seen_side + tap % 3] = load(taps + tap * count + first);
    }

    for (std::int64_t column = 0; column < 3; ++column) {
      transform_taps<seen_side>(values + column);
    }
    for (std::int64_t row = 0; row < seen_side; ++row) {
      transform_taps<1>(values + row * seen_side);
    }
    for (std::int64_t term = 0; term < winograd_terms; ++term) {
      store(values[term], terms + term * count + first);
    }
  }
}

/// A bit for each of the six inputs from `first` on that lies in the axis.
std::uint32_t inside_of(const WindowAxis& axis, std::int64_t first) {
  return (~0U << std::clamp<std::int64_t>(-first, 0, seen_side)) &
         ~(~0U << std::clamp<std::int64_t>(axis.input - first, 0, seen_side));
}

void transform_inputs(const PixelWindow& window, const Square& square, const float* input,
                      std::int64_t channels, const Terms& terms) {
  const std::int64_t top = window.height.locate(square.row, 0);
  const std::int64_t left = window.width.locate(square.column, 0);
  const std::uint32_t rows_inside = inside_of(window.height, top);
  const std::uint32_t columns_inside = inside_of(window.width, left);

  // Copies, because the compiler must assume that a vector store can change anything else.
  const std::int64_t row_step = window.height.step;
  const std::int64_t column_step = window.width.step;
  const Terms result = terms;
  const float* corner =
      input + square.sample * window.sample_step + top * row_step + left * column_step;

  for_each_part(channels, [&](std::int64_t channel, auto part) HWY_ATTR {
    Vectors<winograd_terms> values;

#pragma GCC unroll 6
    for (std::int64_t row = 0; row < seen_side; ++row) {
      const float* source = corner + row * row_step + channel;
      std::uint32_t inside = (rows_inside >> row & 1U) == 0 ? 0 : columns_inside;

#pragma GCC unroll 6
      for (std::int64_t column = 0; column < seen_side; ++column, source += column_step) {
        keep_in_register(source);
        keep_in_register(inside);
        values[row * seen_side + column] =
            HWY_LIKELY((inside >> column & 1U) != 0) ? load(source, part) : splat(0);

        // For the next square.
        if (column >= seen_side - square_side) {
          __builtin_prefetch(source + square_side * column_step, 0, 2);
        }
      }
      transform_seen<1>(values + row * seen_side);
    }

#pragma GCC unroll 6
    for (std::int64_t column = 0; column < seen_side; ++column) {
      transform_seen<seen_side>(values + column);
      float* target = result.data + column * result.stride + channel;

#pragma GCC unroll 6
      for (std::int64_t row = 0; row < seen_side; ++row, target += seen_side * result.stride) {
        keep_in_register(target);
        store(values[row * seen_side + column], target);
      }
    }
  });
}

/// Leaves the square's outputs in the first four rows and columns, and returns whether all are
/// finite.
HWY_INLINE bool sum_terms(const float* terms, std::int64_t stride, Vector* values) {
#pragma GCC unroll 6
  for (std::int64_t column = 0; column < seen_side; ++column) {
    const float* source = terms + column * stride;
#pragma GCC unroll 6
    for (std::int64_t row = 0; row < seen_side; ++row, source += seen_side * stride) {
      keep_in_register(source);
      values[row * seen_side + column] = load(source);
    }
    transform_products<seen_side>(values + column);
  }

  // Zero times anything else is NaN.
  Vector probe = splat(0);
#pragma GCC unroll 4
  for (std::int64_t row = 0; row < square_side; ++row) {
    Vector* columns = values + row * seen_side;
    transform_products<1>(columns);
    probe = hn::MulAdd(splat(0), (columns[0] + columns[1]) + (columns[2] + columns[3]), probe);
  }
  return hn::AllTrue(Floats(), probe == splat(0));
}

HWY_NOINLINE Vector without_unbounded(Vector sums, const Square& pixel, Range filters,
                                      const PlainSum& plain_sum) {
  std::array<float, lanes> elements;
  store(sums, elements.data());

  for (std::int64_t lane = 0; lane < std::min(lanes, filters.count); ++lane) {
    if (!std::isfinite(elements[lane])) {
      elements[lane] = plain_sum.function(plain_sum.context, pixel, filters.first + lane);
    }
  }
  return load(elements.data());
}

void transform_outputs(const PixelWindow& window, const Square& square, const Terms& terms,
                       Range filters, const SquareTarget& target) {
  const std::int64_t width = window.width.output;
  const std::int64_t rows = std::min(square_side, window.height.output - square.row);
  const std::int64_t columns = std::min(square_side, width - square.column);
  const std::int64_t corner =
      (square.sample * window.height.output + square.row) * width + square.column;

  for (std::int64_t done = 0; done < filters.count; done += lanes) {
    const Range part{filters.first + done, filters.count - done};
    const SumTile<square_side, 1> tile{lanes_between(0, part.count), columns};

    Vectors<winograd_terms> values;
    const bool is_finite = sum_terms(terms.data + done, terms.stride, values);

    for (std::int64_t index = 0; HWY_UNLIKELY(!is_finite) && index < rows * columns; ++index) {
      const Square pixel{square.sample, square.row + index / columns,
                         square.column + index % columns};
      Vector& sums = values[index / columns * seen_side + index % columns];
      sums = without_unbounded(sums, pixel, part, target.plain_sum);
    }

    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector* line = values + row * seen_side;
      Vectors<square_side> sums = {line[0], line[1], line[2], line[3]};
      const std::int64_t pixel = corner + row * width;
      float* output = target.output + pixel * target.filters + part.first;

      // For the next square.
#pragma GCC unroll 4
      for (std::int64_t column = square_side; column < 2 * square_side; ++column) {
        __builtin_prefetch(output + column * target.filters, 0, 2);
      }

      tile.finish(sums, target.finish.from(pixel, part.first));
      tile.write(sums, output, target.filters);
    }
  }
}

const WinogradRoutines* find_winograd_routines() {
  static constexpr WinogradRoutines found{transform_filters, transform_inputs, transform_outputs};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_winograd_routines);

const WinogradRoutines& winograd_routines() {
  return *HWY_DYNAMIC_DISPATCH(find_winograd_routines)();
}

}  // namespace headrace::cpu::simd
#endif
