#pragma once

#include <cstdint>

#include "cpu/gemm/formats/format.h"

namespace headrace::cpu {

constexpr std::int64_t elements_per_word(DataType dtype) {
  return dtype == DataType::bfloat16 ? 2 : 1;
}

/// How the right operand of a product is stored: cut into panels as wide as the register tile, one
/// after another, each row-major. The last may be narrower, and has zeros up to a whole vector.
class Panels {
 public:
  Panels(std::int64_t depth, std::int64_t columns,
         const simd::MicroKernel& micro_kernel = simd::micro_kernel());

  const simd::MicroKernel& micro_kernel() const { return *micro_kernel_; }

  std::int64_t depth() const { return depth_; }

  /// A part of the depth begins at a multiple of this many steps.
  std::int64_t step_multiple() const { return rounding_ == nullptr ? 1 : rounding_->step_multiple; }

  /// The rows of a panel that hold so many steps.
  std::int64_t rows_for(std::int64_t steps) const {
    return rounding_ == nullptr ? steps : round_up(steps, rounding_->step_multiple) / 2;
  }

  /// The columns of each panel.
  const Partition& columns() const { return columns_; }

  std::int64_t count() const { return columns_.count(); }

  /// The words in one row of a panel.
  std::int64_t width(std::int64_t panel) const {
    return round_up(columns_[panel].count, micro_kernel_->lanes);
  }

  /// To a step of a panel.
  std::int64_t byte_offset(std::int64_t panel, std::int64_t step = 0) const {
    return (columns_[panel].first * rows_for(depth_) + rows_for(step) * width(panel)) * word_bytes;
  }

  std::int64_t byte_count() const { return count() == 0 ? 0 : byte_offset(count() - 1, depth_); }

  /// Stores one panel of a float32 matrix with any strides, in its place in `packed`.
  void pack(std::int64_t panel, const ConstTile& matrix, std::byte* packed) const {
    pack_steps(panel, {0, depth_}, matrix, packed + byte_offset(panel));
  }

  /// Stores some steps of it, from `start` on.
  void pack_steps(std::int64_t panel, Range steps, const ConstTile& matrix, std::byte* start) const;

  /// For a panel of weights, once it is packed.
  void flush_negligible(std::int64_t panel, std::byte* packed) const;

  /// A panel's steps as dense float32 rows, which are in `scratch` unless they were that already.
  const float* unpack(std::int64_t panel, const std::byte* packed, float* scratch) const;

 private:
  /// To a power of two, without a division.
  static std::int64_t round_up(std::int64_t count, std::int64_t power) {
    return (count + power - 1) & -power;
  }

  const simd::MicroKernel* micro_kernel_;
  const simd::Rounding* rounding_;
  CopyRoutine copy_;
  std::int64_t depth_;
  Partition columns_;
};

}  // namespace headrace::cpu
