// The finisher's loops for a `Requantization`. They give the bits of the post-ops that they stand
// for.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_REQUANTIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_REQUANTIZE_INL_H
#undef HEADRACE_CPU_SIMD_REQUANTIZE_INL_H
#else
#define HEADRACE_CPU_SIMD_REQUANTIZE_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/gemm/microkernels/finisher-inl.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// The ends of the bytes that a post-op quantizes to or from, less their zero point.
HWY_INLINE std::pair<float, float> steps_of(const PostOp& post_op) {
  const float lowest = (post_op.is_signed ? -128.0F : 0.0F) - post_op.zero_point;
  return {lowest, lowest + 255};
}

/// Reads post-ops as a `Requantization`. It takes only numbers so modest that no value on the way
/// is NaN or outgrows int32, so that the loops need not look for either.
class RequantizationParser {
 public:
  using Kind = PostOp::Kind;
  using Residual = Requantization::Residual;

  HWY_INLINE explicit RequantizationParser(const Destination& destination)
      : destination_(destination), rest_(destination.post_ops.list) {}

  /// Returns whether they are one.
  HWY_INLINE bool parse(Requantization& parsed) {
    if (!take_columns(Kind::multiply, Kind::multiply_number, 1, 0.5F, parsed.scales) ||
        !take_columns(Kind::add, Kind::add_number, 0, 0x1p29F, parsed.biases) ||
        !take_residual(parsed)) {
      return false;
    }

    // Rounding keeps the order of numbers, so a clamp may as well follow it.
    parsed.quantize = &destination_.post_ops.list.back();
    const auto [lowest, highest] = steps_of(*parsed.quantize);
    std::array bounds = {-infinity, infinity};

    for (; is_next(Kind::minimum) || is_next(Kind::maximum); rest_ = rest_.subspan(1)) {
      for (float& bound : bounds) {
        bound = is_next(Kind::minimum) ? std::min(bound, rest_[0].number)
                                       : std::max(bound, rest_[0].number);
      }
    }

    parsed.lowest = hn::GetLane(round(splat(std::clamp(bounds[0], lowest, highest))));
    parsed.highest = hn::GetLane(round(splat(std::clamp(bounds[1], lowest, highest))));
    return rest_.size() == 1 && is_next(Kind::quantize) && rest_[0].number == 1;
  }

 private:
  HWY_INLINE bool is_next(Kind kind) const { return !rest_.empty() && rest_[0].kind == kind; }

  HWY_INLINE const PostOp* take(Kind kind) {
    return is_next(kind) ? std::exchange(rest_, rest_.subspan(1)).data() : nullptr;
  }

  HWY_INLINE bool take_columns(Kind of_row, Kind of_number, float neutral, float limit,
                               PerColumn<float>& numbers) {
    const PostOp* row = take(of_row);
    const PostOp* number = row == nullptr ? take(of_number) : nullptr;
    bool fits = row == nullptr || row->row_stride == 0;

    for (std::int64_t first = 0; first < destination_.columns; first += lanes) {
      const Vector vector =
          row == nullptr
              ? splat(number == nullptr ? neutral : number->number)
              : load(static_cast<const float*>(row->operand) + destination_.post_ops.column + first,
                     lanes_between(0, destination_.columns - first));

      fits = fits && hn::AllTrue(Floats(), hn::Abs(vector) < splat(limit));
      store(vector, &numbers[first]);
    }
    return fits;
  }

  HWY_INLINE bool take_residual(Requantization& parsed) {
    const auto is_modest = [](const PostOp* post_op) {
      return post_op != nullptr && std::abs(post_op->number) < 0x1p20F;
    };

    const PostOp* quantize = rest_.size() > 1 ? take(Kind::quantize) : nullptr;
    parsed.dequantize = take(Kind::dequantize);
    parsed.residual = take(Kind::add_dequantized);

    if (quantize == nullptr) {
      parsed.residual_kind = parsed.residual == nullptr ? Residual::none : Residual::added;
      return parsed.residual == nullptr || is_modest(parsed.residual);
    }

    parsed.residual_kind = Residual::added_to_bytes;
    return is_modest(parsed.dequantize) && is_modest(parsed.residual) && quantize->number == 1 &&
           quantize->zero_point == parsed.dequantize->zero_point;
  }

  const Destination& destination_;
  std::span<const PostOp> rest_;
};

/// Adds a residual to vectors of scaled sums.
template <Requantization::Residual kind>
class ResidualAdder {
 public:
  using Residual = Requantization::Residual;

  HWY_INLINE ResidualAdder(const Requantization& given, const PostOps& post_ops)
      : residual_(kind == Residual::none ? PostOp{} : *given.residual),
        dequantize_(kind == Residual::added_to_bytes ? *given.dequantize : PostOp{}),
        reader_(residual_.is_signed, static_cast<int>(residual_.zero_point)),
        bytes_(ConstTile{static_cast<const std::byte*>(residual_.operand), residual_.row_stride, 1}
                   .from(post_ops.row, kind == Residual::none ? 0 : post_ops.column)) {}

  HWY_INLINE void prefetch(std::int64_t row) const {
    if constexpr (kind != Residual::none) {
      __builtin_prefetch(bytes_.row<std::byte>(row));
    }
  }

  template <class Count>
  HWY_INLINE Vector add(Vector value, std::int64_t row, std::int64_t column, Count part) const {
    if constexpr (kind == Residual::added_to_bytes) {
      const auto [lowest, highest] = steps_of(dequantize_);
      value = round(hn::Clamp(value, splat(lowest), splat(highest))) * splat(dequantize_.number);
    }
    if constexpr (kind != Residual::none) {
      value += reader_.read(bytes_.row<std::uint8_t>(row) + column, part) * splat(residual_.number);
    }
    return value;
  }

 private:
  PostOp residual_;
  PostOp dequantize_;
  ByteReader reader_;
  ConstTile bytes_;
};

template <std::int64_t vectors, Requantization::Residual residual_kind>
HWY_FLATTEN void requantize(const Finisher& finisher, Range rows, const Tile& given_sums) {
  // Four vectors make one of bytes. Where a group lacks some, it repeats the last row or vector.
  constexpr std::int64_t group_rows = 4 / vectors;

  const Destination& destination = finisher.destination();
  const Requantization& numbers = finisher.requantization();
  const ResidualAdder<residual_kind> residual(numbers, destination.post_ops.from(rows.first, 0));
  const BytePacker packer(numbers.quantize->zero_point, numbers.quantize->is_signed, numbers.lowest,
                          numbers.highest);

  const Tile sums = given_sums;
  const Tile result = destination.result.from(rows.first, 0);
  const std::int64_t columns = destination.columns;
  const Part last = lanes_between(0, columns - (vectors - 1) * lanes);
  const std::int64_t lead = std::max(destination.result_lead.value_or(0), rows.count);

  Vectors<vectors> scales;
  Vectors<vectors> biases;
#pragma GCC unroll 4
  for (std::int64_t vector = 0; vector < vectors; ++vector) {
    scales[vector] = load(&numbers.scales[vector * lanes]);
    biases[vector] = load(&numbers.biases[vector * lanes]);
  }

  for (std::int64_t first = 0; first < rows.count; first += group_rows) {
    const auto row_at = [&](std::int64_t member) {
      return member == 0 ? first : std::min(first + member, rows.count - 1);
    };

    Vectors<4> steps;
#pragma GCC unroll 4
    for (std::int64_t index = 0; index < 4; ++index) {
      const std::int64_t place = std::min(index, group_rows * vectors - 1);
      const std::int64_t row = row_at(place / vectors);
      const std::int64_t vector = place % vectors;

      const IntegerVector sum = load_elements(sums.row<std::int32_t>(row) + vector * lanes);
      const Vector value = hn::ConvertTo(Floats(), sum) * scales[vector] + biases[vector];
      steps[index] = vector + 1 < vectors ? residual.add(value, row, vector * lanes, Whole())
                                          : residual.add(value, row, vector * lanes, last);
    }

    alignas(cache_line_bytes) std::array<std::uint8_t, 4 * lanes> bytes;
    packer.pack(steps, bytes.data());

#pragma GCC unroll 4
    for (std::int64_t member = 0; member < group_rows; ++member) {
      copy_first_bytes<4 * lanes / group_rows>(&bytes[member * vectors * lanes], columns,
                                               result.row<std::uint8_t>(row_at(member)));
      __builtin_prefetch(result.row<std::byte>(first + member + lead));
      residual.prefetch(first + member + lead);
    }
  }
}

template <std::size_t... index>
Finisher::Routine requantizer_at(std::int64_t place, std::index_sequence<index...> /*unused*/) {
  static constexpr std::array all = {
      requantize<index % tile_vectors + 1, Requantization::Residual{index / tile_vectors}>...};
  return all[place];
}

inline Finisher::Routine requantizer_for(std::int64_t vectors, Requantization::Residual residual) {
  return requantizer_at(static_cast<std::int64_t>(residual) * tile_vectors + vectors - 1,
                        std::make_index_sequence<3 * tile_vectors>());
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
