#pragma once

#include <cstdint>

#include "cpu/attention/microkernels/gemv.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"

namespace headrace::cpu {

/// The keys or the values of a head, as the right operand of a product. For many rows they are
/// packed first. For a few, as in a decoder's step, they are read where they lie. Either way a row
/// of the product has the same bits. Those that are to be rounded are always packed.
class AttentionOperand {
 public:
  /// Some of a product. Ranges begin at multiples of `simd::most_panel_columns`, and end at one or
  /// with the operand. Steps that are left out change no bit, if their terms are zero.
  struct Part {
    std::int64_t rows;
    Range depth;
    Range columns;
  };

  AttentionOperand() = default;

  /// `extent` and the strides, in bytes, are the operand's. `rows` is how many it will multiply.
  AttentionOperand(Extent extent, std::int64_t row_stride, std::int64_t column_stride,
                   std::int64_t rows, DataType operands);

  /// One with the same strides and type.
  AttentionOperand resized(Extent extent, std::int64_t rows) const {
    return {extent, row_stride_, column_stride_, rows, operands_};
  }

  ConstTile unpacked(const std::byte* start) const { return {start, row_stride_, column_stride_}; }

  const Panels& panels() const { return kernel_.format().panels(); }

  std::int64_t depth() const { return panels().depth(); }

  std::int64_t columns() const { return panels().columns().total(); }

  /// What `prepare` needs.
  std::int64_t packed_bytes() const { return in_place_ == nullptr ? panels().byte_count() : 0; }

  /// What `multiply` needs for so many rows.
  std::int64_t scratch_bytes(std::int64_t rows) const { return kernel_.scratch_bytes(rows); }

  /// Readies the matrix that begins at `start`, and returns what `multiply` takes for it.
  const std::byte* prepare(const std::byte* start, std::byte* packed) const;

  /// Both tiles have dense rows, and begin where those of the whole product would.
  void multiply(const Part& part, const ConstTile& left, const std::byte* prepared,
                const Tile& result, std::byte* scratch) const;

 private:
  MacroKernel<FloatGemmFormat> kernel_{FloatGemmFormat(Panels(0, 0))};
  std::int64_t row_stride_ = 0;
  std::int64_t column_stride_ = 0;
  DataType operands_ = DataType::float32;

  /// Null if the operand is packed.
  void (*in_place_)(const simd::Gemv& product) = nullptr;
  std::int64_t line_stride_ = 0;
};

}  // namespace headrace::cpu
