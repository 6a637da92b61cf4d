// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_REQUANTIZER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_REQUANTIZER_INL_H
#undef HEADRACE_CPU_SIMD_REQUANTIZER_INL_H
#else
#define HEADRACE_CPU_SIMD_REQUANTIZER_INL_H
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cpu/gemm/microkernels/finisher.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// The sums may be quantized once before a residual is added, as QDQ files have it.
enum class Residual : std::uint8_t { none, added, added_to_bytes };

inline constexpr std::int64_t residual_kinds = 3;

/// The post-ops that nearly every layer of a quantized network has: a scale and a bias, perhaps a
/// residual, and bytes again. It gives their bits with a third of the instructions.
class Requantizer {
 public:
  /// Four vectors make one of bytes.
  static constexpr std::int64_t group_rows(std::int64_t vectors) { return 4 / vectors; }

  /// Returns whether the post-ops are of that form. Their numbers must be so modest that no value
  /// on the way is NaN or outgrows int32, so that nothing need look for either.
  HWY_INLINE bool prepare(const Destination& destination) {
    PostOps rest = destination.post_ops;
    columns_ = destination.columns;
    last_ = lanes_between(0, (columns_ - 1) % lanes + 1);
    result_ = destination.result;
    lead_ = std::max(destination.result_lead.value_or(0), 4 * tile_rows);

    return take_columns(rest, Kind::multiply, Kind::multiply_number, 1, 0.5F, scales_) &&
           take_columns(rest, Kind::add, Kind::add_number, 0, 0x1p29F, biases_) &&
           take_residual(rest) && take_rounding(rest);
  }

  Residual residual() const { return residual_; }

  /// Finishes the group that begins with `rows`, and with `sums`. Where it lacks a row or a vector,
  /// it repeats the last.
  template <std::int64_t vectors, Residual residual>
  HWY_INLINE void finish_group(Range rows, const std::int32_t* sums, std::int64_t stride) const {
    constexpr std::int64_t members = group_rows(vectors);
    const auto present = [&](std::int64_t member) {
      return member == 0 ? 0 : std::min(member, rows.count - 1);
    };

    Vectors<4> steps;
#pragma GCC unroll 4
    for (std::int64_t index = 0; index < 4; ++index) {
      const std::int64_t place = std::min(index, members * vectors - 1);
      const std::int64_t member = present(place / vectors);
      const std::int64_t column = place % vectors * lanes;

      const Vector sum = hn::ConvertTo(Floats(), load_elements(sums + member * stride + column));
      const Vector value = sum * load(&scales_[column]) + load(&biases_[column]);
      steps[index] = place % vectors + 1 < vectors
                         ? add_residual<residual>(value, rows.first + member, column, Whole())
                         : add_residual<residual>(value, rows.first + member, column, last_);
    }

    alignas(cache_line_bytes) std::array<std::uint8_t, 4 * lanes> bytes;
    packer_.pack(steps, bytes.data());

    const Tile result = result_.from(rows.first, 0);
    const std::int64_t columns = columns_;
    const std::int64_t lead = lead_;
#pragma GCC unroll 4
    for (std::int64_t member = 0; member < members; ++member) {
      __builtin_prefetch(result.row<std::byte>(member + lead));
      if constexpr (residual != Residual::none) {
        __builtin_prefetch(residuals_.row<std::byte>(rows.first + member + lead));
      }
      copy_first_bytes<4 * lanes / members>(&bytes[member * vectors * lanes], columns,
                                            result.row<std::uint8_t>(present(member)));
    }
  }

 private:
  using Kind = PostOp::Kind;

  /// The ends of the bytes that a post-op quantizes to or from, less their zero point.
  HWY_INLINE static std::array<float, 2> steps_of(const PostOp& post_op) {
    const float lowest = (post_op.is_signed ? -128.0F : 0.0F) - post_op.zero_point;
    return {lowest, lowest + 255};
  }

  /// Null unless the next is of that kind.
  HWY_INLINE static const PostOp* take(PostOps& rest, Kind kind) {
    const bool is_next = !rest.list.empty() && rest.list[0].kind == kind;
    return is_next ? std::exchange(rest.list, rest.list.subspan(1)).data() : nullptr;
  }

  HWY_INLINE bool take_columns(PostOps& rest, Kind of_row, Kind of_number, float neutral,
                               float limit, PerColumn<float>& numbers) const {
    const PostOp* row = take(rest, of_row);
    const PostOp* number = row == nullptr ? take(rest, of_number) : nullptr;
    bool fits = row == nullptr || row->row_stride == 0;

    for (std::int64_t first = 0; first < columns_; first += lanes) {
      const Vector vector =
          row == nullptr ? splat(number == nullptr ? neutral : number->number)
                         : load(static_cast<const float*>(row->operand) + rest.column + first,
                                lanes_between(0, columns_ - first));

      fits = fits && hn::AllTrue(Floats(), hn::Abs(vector) < splat(limit));
      store(vector, &numbers[first]);
    }
    return fits;
  }

  HWY_INLINE bool take_residual(PostOps& rest) {
    constexpr float largest_scale = 0x1p20F;
    const PostOp* quantize = rest.list.size() > 1 ? take(rest, Kind::quantize) : nullptr;
    const PostOp* dequantize = take(rest, Kind::dequantize);
    const PostOp* added = take(rest, Kind::add_dequantized);

    residual_ = Residual::none;
    if (added == nullptr) {
      return quantize == nullptr;
    }

    residual_ = Residual::added;
    residuals_ =
        ConstTile{static_cast<const std::byte*>(added->operand), added->row_stride, 1}.from(
            rest.row, rest.column);
    reader_ = {added->is_signed, static_cast<int>(added->zero_point)};
    residual_scale_ = added->number;
    if (quantize == nullptr || dequantize == nullptr) {
      return quantize == nullptr && std::abs(residual_scale_) < largest_scale;
    }

    residual_ = Residual::added_to_bytes;
    first_steps_ = steps_of(*quantize);
    first_scale_ = dequantize->number;
    return std::abs(residual_scale_) + std::abs(first_scale_) < largest_scale &&
           quantize->number == 1 && quantize->zero_point == dequantize->zero_point;
  }

  HWY_INLINE bool take_rounding(PostOps& rest) {
    // Rounding keeps the order of numbers, so a clamp may as well follow it.
    std::array bounds = {-infinity, infinity};
    while (true) {
      if (const PostOp* minimum = take(rest, Kind::minimum)) {
        bounds = {std::min(bounds[0], minimum->number), std::min(bounds[1], minimum->number)};
      } else if (const PostOp* maximum = take(rest, Kind::maximum)) {
        bounds = {std::max(bounds[0], maximum->number), std::max(bounds[1], maximum->number)};
      } else {
        break;
      }
    }

    const PostOp* quantize = take(rest, Kind::quantize);
    if (quantize == nullptr) {
      return false;
    }

    const std::array ends = steps_of(*quantize);
    for (float& bound : bounds) {
      bound = hn::GetLane(round(splat(std::clamp(bound, ends[0], ends[1]))));
    }
    packer_ = {quantize->zero_point, quantize->is_signed, bounds[0], bounds[1]};
    return rest.list.empty() && quantize->number == 1;
  }

  template <Residual residual, class Count>
  HWY_INLINE Vector add_residual(Vector value, std::int64_t row, std::int64_t column,
                                 Count part) const {
    if constexpr (residual == Residual::added_to_bytes) {
      value = round(hn::Clamp(value, splat(first_steps_[0]), splat(first_steps_[1]))) *
              splat(first_scale_);
    }
    if constexpr (residual != Residual::none) {
      value +=
          reader_.read(residuals_.row<std::uint8_t>(row) + column, part) * splat(residual_scale_);
    }
    return value;
  }

  PerColumn<float> scales_;
  PerColumn<float> biases_;
  std::int64_t columns_;
  Part last_;

  /// The bytes that the sums become before the residual is added.
  std::array<float, 2> first_steps_;
  float first_scale_;

  Residual residual_;
  ConstTile residuals_;
  ByteReader reader_;
  float residual_scale_;

  BytePacker packer_;
  Tile result_;

  /// How many rows ahead the result and the residual are prefetched.
  std::int64_t lead_;
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
