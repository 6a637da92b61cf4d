#pragma once

#include <cstdint>

#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu {

using simd::LeftRows;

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

  /// In words, to a step of a panel.
  std::int64_t offset(std::int64_t panel, std::int64_t step = 0) const {
    return columns_[panel].first * rows_for(depth_) + rows_for(step) * width(panel);
  }

  std::int64_t word_count() const { return count() == 0 ? 0 : offset(count() - 1, depth_); }

  /// Stores one panel of `matrix`, which has any strides, in its place in `packed`.
  void pack(std::int64_t panel, const ConstTile& matrix, float* packed) const;

  /// For a panel of weights, once it is packed.
  void flush_negligible(std::int64_t panel, float* packed) const;

  /// A panel's steps as dense float32 rows, which are in `scratch` unless they were that already.
  const float* unpack(std::int64_t panel, const float* packed, float* scratch) const;

  /// In words, to a step of a prepared row.
  std::int64_t left_offset(std::int64_t step) const {
    return rounding_ == nullptr ? step : rows_for(step) * 2 / rounding_->steps_per_left_word;
  }

  /// The words of scratch that `prepare_left` needs.
  std::int64_t left_words(Extent extent) const;

  /// Puts float32 rows in the form that the micro-kernel reads, which may be as they are.
  void prepare_left(Extent extent, LeftRows& rows, float* scratch) const {
    if (rounding_ != nullptr) {
      const std::int64_t stride = left_stride(extent.columns);
      rounding_->round_rows(extent, rows, scratch, stride);
      rows = {scratch, stride};
    }
  }

 private:
  /// To a power of two, without a division.
  static std::int64_t round_up(std::int64_t count, std::int64_t power) {
    return (count + power - 1) & -power;
  }

  std::int64_t left_stride(std::int64_t steps) const {
    return odd_lines(left_offset(steps) + line_floats);
  }

  void pack_rounded(std::int64_t panel, const ConstTile& steps, float* start) const;

  const simd::MicroKernel* micro_kernel_;
  const simd::Rounding* rounding_;
  CopyRoutine copy_;
  std::int64_t depth_;
  Partition columns_;
};

}  // namespace headrace::cpu
