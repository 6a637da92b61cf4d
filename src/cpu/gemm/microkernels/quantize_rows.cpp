#include "cpu/gemm/microkernels/quantize_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/quantize_rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr float largest_byte = 127;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// As integers, these order as the sizes do, with NaN above infinity.
HWY_INLINE IntegerVector size_bits(Vector numbers) {
  return hn::BitCast(Integers(), hn::Abs(numbers));
}

HWY_INLINE float largest_of(IntegerVector sizes) {
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Integers(), sizes)));
}

/// How large some numbers are, in terms that neither overflow nor vanish.
struct Spread {
  /// A power of two that brings the largest number near to 1.
  float factor;

  /// Of the numbers times the factor. NaN if any is not finite.
  float root_mean_square;
};

HWY_INLINE Spread spread_of(const float* numbers, std::int64_t count, float largest) {
  const std::uint32_t exponent = std::clamp(std::bit_cast<std::uint32_t>(largest) >> 23, 1U, 253U);
  const auto factor = std::bit_cast<float>((254 - exponent) << 23);

  // Two sums, so that each waits less for the other.
  Vector squares = splat(0);
  Vector other_squares = splat(0);
  for_each_vector(count, [&](std::int64_t first, auto part) HWY_ATTR {
    const Vector scaled = load(numbers + first, part) * splat(factor);
    const Vector sum = hn::MulAdd(scaled, scaled, squares);
    squares = other_squares;
    other_squares = sum;
  });

  const float sum = hn::GetLane(hn::SumOfLanes(Floats(), squares + other_squares));
  return {factor, largest < infinity ? std::sqrt(sum / static_cast<float>(count)) : not_a_number};
}

float quantize_row(const RowToQuantize& given, Outlier*& outliers) {
  const RowToQuantize row = given;
  const std::int64_t count = std::ssize(row.numbers);
  const std::int64_t padded = next_multiple(count, 4 * lanes);
  float* const equalized = row.scratch;

  IntegerVector sizes = splat_integer(0);
  std::fill(equalized + count, equalized + padded, 0.0F);
  for_each_vector(count, [&](std::int64_t first, auto part) HWY_ATTR {
    const Vector numbers = load(&row.numbers[first], part) * load(row.equalizers + first, part);
    sizes = hn::Max(sizes, size_bits(numbers));
    store(numbers, equalized + first);
  });

  const auto [factor, root_mean_square] = spread_of(equalized, count, largest_of(sizes));
  const Vector to_units = splat(factor);
  const float threshold = outlier_ratio * root_mean_square;

  sizes = splat_integer(0);
  for (std::int64_t first = 0; first < padded; first += lanes) {
    const Vector size = hn::Abs(load(equalized + first) * to_units);
    sizes = hn::Max(sizes, size_bits(hn::IfThenElseZero(size < splat(threshold), size)));
  }

  // The least limit keeps the outliers' products within int32, beside the others.
  const float limit = std::max(threshold / 32, largest_of(sizes));
  const Vector to_steps = splat(limit > 0 ? largest_byte / limit : 0);

  for (std::int64_t first = 0; first < padded; first += 4 * lanes) {
    Vectors<4> steps;
    Vector largest = splat(0);
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < 4; ++vector) {
      steps[vector] = load(equalized + first + vector * lanes) * to_units * to_steps;
      largest = hn::Max(largest, hn::Abs(steps[vector]));
    }

    const Vector beyond = splat(largest_byte + 0.5F);
    if (!hn::AllFalse(Floats(), largest > beyond)) {
      std::array<float, 4 * lanes> whole;
      std::uint64_t places = 0;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < 4; ++vector) {
        std::array<std::uint8_t, 8> bits{};
        hn::StoreMaskBits(Floats(), hn::Abs(steps[vector]) > beyond, bits.data());
        places |= std::uint64_t{bits[0]} << vector * lanes | std::uint64_t{bits[1]}
                                                                 << (vector * lanes + 8);
        store(round(steps[vector]), &whole[vector * lanes]);
      }

      for (; places != 0; places &= places - 1) {
        const int place = std::countr_zero(places);
        const auto number = static_cast<std::int32_t>(whole[place]);
        *outliers++ = {row.row, static_cast<std::int32_t>(first + place),
                       number - std::clamp(number, -128, 127)};
      }
    }
    quantize_vectors<4>(steps, row.is_signed ? 0 : 128, row.is_signed, row.bytes + first);
  }
  return limit / largest_byte / factor;
}

void quantize_weights(Extent extent, const float* weights, float* equalizers, float* scales,
                      std::int8_t* bytes) {
  const auto [rows, columns] = extent;
  float greatest = std::numeric_limits<float>::min();

  for (std::int64_t row = 0; row < rows; ++row) {
    const float* numbers = weights + row * columns;
    IntegerVector sizes = splat_integer(0);
    for_each_vector(extent.columns, [&](std::int64_t first, auto part) HWY_ATTR {
      sizes = hn::Max(sizes, size_bits(load(numbers + first, part)));
    });

    const Spread spread = spread_of(numbers, columns, largest_of(sizes));
    equalizers[row] = spread.root_mean_square / spread.factor;
    greatest = std::max(greatest, equalizers[row]);
  }

  // None is above 1, so that no activation overflows. A row that is all but zero drops out.
  for (float& equalizer : std::span(equalizers, rows)) {
    equalizer = equalizer < greatest * 0x1p-60F ? 0 : equalizer / greatest;
  }

  const auto for_each_equalized = [&](const auto& visit) HWY_ATTR {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const Vector factor = splat(equalizers[row] > 0 ? 1 / equalizers[row] : 0);
      for_each_vector(extent.columns, [&](std::int64_t first, auto part) HWY_ATTR {
        const std::int64_t place = row * extent.columns + first;
        visit(load(weights + place, part) * factor, load(scales + first, part), place, first, part);
      });
    }
  };

  std::fill_n(scales, columns, 0.0F);
  for_each_equalized(
      [&](Vector weight, Vector scale, auto /*place*/, auto column, auto part) HWY_ATTR {
        store(hn::Max(scale, hn::Abs(weight) * splat(1 / largest_byte)), scales + column, part);
      });

  for_each_equalized(
      [&](Vector weight, Vector scale, auto place, auto /*column*/, auto part) HWY_ATTR {
        const Vector steps = hn::IfThenElseZero(scale > splat(0), weight / scale);
        store_elements(hn::NearestInt(hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(steps), steps),
                                                splat(-largest_byte), splat(largest_byte))),
                       bytes + place, part);
      });
}

const RowQuantizer* find_row_quantizer() {
  static constexpr RowQuantizer found{quantize_row, quantize_weights};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_row_quantizer);

const RowQuantizer& row_quantizer() {
  return *HWY_DYNAMIC_DISPATCH(find_row_quantizer)();
}

}  // namespace headrace::cpu::simd
#endif
