#include "cpu/conv/microkernels/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/microkernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/post_ops-inl.h"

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

bool suits_filters(Extent extent, const float* taps) {
  // Fractions such as those of a binomial blur add up as exactly as whole numbers do.
  constexpr float steps_per_unit = 256;

  // Among millions of trained weights, a few are zero by chance.
  const auto depth = static_cast<float>(extent.rows);
  const float most_zeros = depth / 256;

  for (std::int64_t first = 0; first < extent.columns; first += lanes) {
    Vector zeros = splat(0);
    Vector fractions = splat(0);

    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const Vector steps = load(taps + row * extent.columns + first) * splat(steps_per_unit);
      zeros = zeros + hn::IfThenElseZero(steps == splat(0), splat(1));
      fractions = hn::Or(fractions, hn::Abs(steps - hn::Floor(steps)));
    }

    // A filter of nothing but zeros gives exact zeros.
    const auto is_exact = hn::Or(zeros > splat(most_zeros), fractions == splat(0));
    if (!hn::AllFalse(Floats(), hn::And(is_exact, zeros < splat(depth)))) {
      return false;
    }
  }
  return true;
}

void transform_filters(const float* taps, std::int64_t count, float* terms) {
  // The terms lie a power of two apart, and so in one set of the cache. Stored a vector at a time,
  // their lines would be evicted before they are full.
  constexpr std::int64_t block_floats = 128;
  HWY_ALIGN std::array<float, winograd_terms * block_floats> block;

  for (std::int64_t start = 0; start < count; start += block_floats) {
    const std::int64_t floats = std::min(block_floats, count - start);

    for (std::int64_t first = 0; first < floats; first += lanes) {
      Vectors<winograd_terms> values;
      for (std::int64_t tap = 0; tap < 9; ++tap) {
        values[tap / 3 * seen_side + tap % 3] = load(taps + tap * count + start + first);
      }

      for (std::int64_t column = 0; column < 3; ++column) {
        transform_taps<seen_side>(values + column);
      }
      for (std::int64_t row = 0; row < seen_side; ++row) {
        transform_taps<1>(values + row * seen_side);
      }
      for (std::int64_t term = 0; term < winograd_terms; ++term) {
        store(values[term], block.data() + term * block_floats + first);
      }
    }

    for (std::int64_t term = 0; term < winograd_terms; ++term) {
      std::copy_n(block.data() + term * block_floats, floats, terms + term * count + start);
    }
  }
}

/// A bit for each of the six inputs from `first` on that lies in the axis.
std::uint32_t inside_of(const WindowAxis& axis, std::int64_t first) {
  return (~0U << std::clamp<std::int64_t>(-first, 0, seen_side)) &
         ~(~0U << std::clamp<std::int64_t>(axis.input - first, 0, seen_side));
}

void transform_inputs(const NhwcWindow& window, const Square& square, const float* input,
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

/// Leaves the square's outputs in the first four rows and columns. Returns the sum of the terms'
/// sizes, which their rounding errors follow: each is about 2^-25 of it.
HWY_INLINE Vector sum_terms(const float* terms, std::int64_t stride, Vector* values) {
  Vector total = splat(0);

#pragma GCC unroll 6
  for (std::int64_t column = 0; column < seen_side; ++column) {
    const float* source = terms + column * stride;
    Vector of_column = splat(0);

#pragma GCC unroll 6
    for (std::int64_t row = 0; row < seen_side; ++row, source += seen_side * stride) {
      keep_in_register(source);
      const Vector term = load(source);
      values[row * seen_side + column] = term;
      of_column = row == 0 ? hn::Abs(term) : of_column + hn::Abs(term);
    }
    total = total + of_column;
    transform_products<seen_side>(values + column);
  }

#pragma GCC unroll 4
  for (std::int64_t row = 0; row < square_side; ++row) {
    transform_products<1>(values + row * seen_side);
  }
  return total;
}

/// Finds the pixels whose windows are much fainter than their square, as zeros beside an edge are,
/// or ordinary numbers beside an outlier. One filter's result can be small by chance, but not those
/// of most filters at once.
class FaintnessTest {
 public:
  /// `scale` is what `sum_terms` returns.
  HWY_INLINE explicit FaintnessTest(Vector scale) {
    // On Gaussian noise one result in 8 is below this share, and 6 of 8 are in one square of 500.
    // With twice the share that would be one square of 12.
    constexpr float faint_share = 0x1p-8F;

    const auto is_live = scale > splat(0);
    const Vector least_scale = splat(std::numeric_limits<float>::min() / faint_share);
    bound_ = hn::IfThenElseZero(is_live, hn::Max(scale, least_scale) * splat(faint_share));
    quorum_ = std::max<std::size_t>((3 * hn::CountTrue(Floats(), is_live) + 3) / 4, 1);
  }

  HWY_INLINE bool is_faint(Vector results) const {
    return hn::CountTrue(Floats(), hn::Abs(results) < bound_) >= quorum_;
  }

 private:
  Vector bound_;
  std::size_t quorum_;
};

bool transform_outputs(const NhwcWindow& window, const Square& square, const Terms& terms,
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
    const Vector scale = sum_terms(terms.data + done, terms.stride, values);

    // An output is at most 12 times this, so none has overflowed.
    if (HWY_UNLIKELY(!hn::AllTrue(Floats(), scale < splat(0x1p124F)))) {
      return false;
    }

    const FaintnessTest test(scale);
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector* line = values + row * seen_side;
      Vectors<square_side> sums = {line[0], line[1], line[2], line[3]};

#pragma GCC unroll 4
      for (std::int64_t column = 0; column < square_side; ++column) {
        if (HWY_UNLIKELY(test.is_faint(sums[column]) && column < columns)) {
          return false;
        }
      }

      const std::int64_t pixel = corner + row * width;
      float* output = target.output + pixel * target.filters + part.first;

      // For the next square.
#pragma GCC unroll 4
      for (std::int64_t column = square_side; column < 2 * square_side; ++column) {
        __builtin_prefetch(output + column * target.filters, 0, 2);
      }

      tile.apply(sums, target.post_ops.from(pixel, part.first));
      tile.write(sums, output, target.filters);
    }
  }
  return true;
}

const WinogradRoutines* find_winograd_routines() {
  static constexpr WinogradRoutines found{suits_filters, transform_filters, transform_inputs,
                                          transform_outputs};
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
