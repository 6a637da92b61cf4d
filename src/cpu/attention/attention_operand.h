#pragma once

#include <cstdint>

#include "cpu/attention/microkernels/gemv.h"
#include "cpu/gemm/formats/panels.h"

namespace headrace::cpu {

/// The keys or the values of a head, as the right operand of a product. For many rows they are
/// packed first. For a few, as in a decoder's step, they are read where they lie. Either way a row
/// of the product has the same bits. Those that are to be rounded are always packed.
class AttentionOperand {
 public:
  AttentionOperand() = default;

  /// `extent` and the strides, in bytes, are the operand's. `rows` is how many it will multiply.
  AttentionOperand(Extent extent, std::int64_t row_stride, std::int64_t column_stride,
                   std::int64_t rows, DataType operands);

  const Panels& panels() const { return panels_; }

  std::int64_t depth() const { return panels_.depth(); }

  std::int64_t columns() const { return panels_.columns().total(); }

  std::int64_t scratch_floats() const { return in_place_ == nullptr ? panels_.word_count() : 0; }

  /// Readies the matrix that begins at `start`, and returns what `multiply` takes for it.
  const float* prepare(const std::byte* start, float* scratch) const;

  /// Both tiles have dense rows. `scratch` is for `Panels::prepare_left`.
  void multiply(std::int64_t rows, const ConstTile& left, const float* prepared, const Tile& result,
                float* scratch) const;

 private:
  void multiply_pass(std::int64_t rows, Range steps, const LeftRows& left, const float* prepared,
                     const Tile& result) const;

  Panels panels_{0, 0};
  std::int64_t row_stride_ = 0;
  std::int64_t column_stride_ = 0;

  /// Null if the operand is packed.
  void (*in_place_)(const simd::Gemv& product) = nullptr;
  std::int64_t line_stride_ = 0;
};

}  // namespace headrace::cpu
