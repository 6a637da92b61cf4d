#include "cpu/gemm/microkernels/quantize_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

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

HWY_INLINE Spread spread_of(const float* numbers, std::int64_t count) {
  IntegerVector sizes = splat_integer(0);
  for_each_vector(count, [&](std::int64_t first, auto part) HWY_ATTR {
    sizes = hn::Max(sizes, size_bits(load(numbers + first, part)));
  });

  const float largest = largest_of(sizes);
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

/// One row on its way to bytes. Its *units* are the equalized numbers times a power of two.
class Row {
 public:
  /// `units` has room for the padded row.
  HWY_INLINE void equalize(const float* numbers, const float* equalizers, std::int64_t count,
                           float* units) {
    units_ = units;
    padded_ = next_multiple(count, 4 * lanes);
    Vectors<4> squares = {splat(0), splat(0), splat(0), splat(0)};

    const auto take = [&](std::int64_t first, std::int64_t chain, auto part) HWY_ATTR {
      const Vector unit = load(numbers + first, part) * load(equalizers + first, part);
      squares[chain] = hn::MulAdd(unit, unit, squares[chain]);
      store(unit, units + first);
    };

    std::int64_t first = 0;
    for (; first + 4 * lanes <= count; first += 4 * lanes) {
#pragma GCC unroll 4
      for (std::int64_t chain = 0; chain < 4; ++chain) {
        take(first + chain * lanes, chain, Whole());
      }
    }
    for (; first < padded_; first += lanes) {
      take(first, 0, lanes_between(0, count - first));
    }

    const float sum = hn::GetLane(
        hn::SumOfLanes(Floats(), (squares[0] + squares[1]) + (squares[2] + squares[3])));
    spread_ = {1, std::sqrt(sum / static_cast<float>(count))};
  }

  /// Finds the size that the largest byte stands for, and lists the places of the outliers. Up to
  /// a vector past those is overwritten.
  HWY_INLINE void find_limit(std::int64_t count, std::int32_t* places) {
    if (HWY_UNLIKELY(
            !(spread_.root_mean_square > 0x1p-40F && spread_.root_mean_square < 0x1p40F))) {
      rescale(count);
    }

    const float threshold = outlier_ratio * spread_.root_mean_square;
    const float* units = units_;
    IntegerVectors<2> sizes = {splat_integer(0), splat_integer(0)};
    IntegerVector columns = hn::Iota(Integers(), 0);
    std::int32_t* next = places;

    for (std::int64_t first = 0, end = padded_; first < end; first += 2 * lanes) {
#pragma GCC unroll 2
      for (std::int64_t chain = 0; chain < 2; ++chain) {
        const Vector size = hn::Abs(load(units + first + chain * lanes));
        const auto is_outlier = size > splat(threshold);

        sizes[chain] =
            hn::Max(sizes[chain], hn::BitCast(Integers(), hn::IfThenZeroElse(is_outlier, size)));
        next += store_chosen(columns, is_outlier, next);
        columns += splat_integer(lanes);
      }
    }

    // The least limit keeps the outliers' products within int32, beside the others.
    limit_ = std::max(threshold / 32, largest_of(hn::Max(sizes[0], sizes[1])));
    places_ = {places, next};
  }

  /// Returns the scale.
  HWY_INLINE float quantize(std::uint8_t* bytes, bool is_signed, std::int32_t row,
                            Outlier*& outliers) const {
    const Vector to_steps = splat(limit_ > 0 ? largest_byte / limit_ : 0);
    const BytePacker packer(is_signed ? 0 : 128, is_signed);
    const float* units = units_;

    for (std::int64_t first = 0, end = padded_; first < end; first += 4 * lanes) {
      Vectors<4> steps;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < 4; ++vector) {
        steps[vector] = load(units + first + vector * lanes) * to_steps;
      }
      packer.pack(steps, bytes + first);
    }

    for (const std::int32_t place : places_) {
      const std::int32_t number = hn::GetLane(truncate(round(splat(units[place]) * to_steps)));
      *outliers++ = {row, place, number - std::clamp(number, -128, 127)};
    }
    return limit_ / largest_byte / spread_.factor;
  }

 private:
  /// Returns how many there are. A store that compresses takes 250 cycles on Zen 4.
  HWY_INLINE static std::size_t store_chosen(IntegerVector numbers, hn::Mask<Floats> is_chosen,
                                             std::int32_t* target) {
#if HWY_TARGET == HWY_AVX3
    store_elements(
        IntegerVector{_mm512_mask_compress_epi32(numbers.raw, is_chosen.raw, numbers.raw)}, target);
    return hn::CountTrue(Floats(), is_chosen);
#else
    return hn::CompressStore(numbers, hn::RebindMask(Integers(), is_chosen), Integers(), target);
#endif
  }

  /// For a row whose squares have left the range.
  HWY_NOINLINE void rescale(std::int64_t count) {
    spread_ = spread_of(units_, count);
    for (std::int64_t first = 0; first < padded_; first += lanes) {
      store(load(units_ + first) * splat(spread_.factor), units_ + first);
    }
  }

  float* units_;
  std::int64_t padded_;
  Spread spread_;
  float limit_;
  std::span<const std::int32_t> places_;
};

HWY_FLATTEN void quantize_rows(const RowsToQuantize& given) {
  constexpr std::int64_t group_rows = RowsToQuantize::group_rows;
  const RowsToQuantize job = given;
  const auto [rows, columns] = job.extent;

  const std::int64_t stride = next_multiple(columns, quantized_row_multiple);
  auto* units = reinterpret_cast<float*>(job.scratch);
  auto* places = reinterpret_cast<std::int32_t*>(units + group_rows * stride);
  Outlier* outliers = job.outliers;

  for (std::int64_t first = 0; first < rows; first += group_rows) {
    const std::int64_t count = std::min(group_rows, rows - first);
    std::array<Row, group_rows> group;

    for (std::int64_t member = 0; member < count; ++member) {
      group[member].equalize(job.numbers.row<float>(first + member), job.equalizers, columns,
                             units + member * stride);
    }
    for (std::int64_t member = 0; member < count; ++member) {
      group[member].find_limit(columns, places + member * stride);
    }
    for (std::int64_t row = first; row < first + count; ++row) {
      job.outlier_starts[row] = outliers;
      job.scales[row] = group[row - first].quantize(job.bytes.row<std::uint8_t>(row), job.is_signed,
                                                    static_cast<std::int32_t>(row), outliers);
    }
  }
  job.outlier_starts[rows] = outliers;
}

void quantize_weights(Extent extent, const float* weights, float* equalizers, float* scales,
                      std::int8_t* bytes) {
  const auto [rows, columns] = extent;
  float greatest = std::numeric_limits<float>::min();

  for (std::int64_t row = 0; row < rows; ++row) {
    const Spread spread = spread_of(weights + row * columns, columns);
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
  static constexpr RowQuantizer found{quantize_rows, quantize_weights};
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
