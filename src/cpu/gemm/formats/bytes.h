#pragma once

#include "cpu/gemm/formats/format.h"
#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/integer_products.h"

namespace headrace::cpu {

/// How a matrix of bytes is stored: in panels of one width, as `simd::IntegerProduct` reads them.
struct IntegerPanels {
  IntegerPanels(std::int64_t depth, std::int64_t column_count);

  std::int64_t word_count() const { return columns.count() * words_per_panel; }

  std::int64_t depth;
  Partition columns;
  std::int64_t words_per_panel;
};

/// Bytes times bytes, less their zero points, in one pass. The sums are exact, and leave as int32
/// unless an epilogue follows, which gets them as floats.
class ByteGemmFormat {
 public:
  /// Both primitives' inputs begin with these.
  enum Operand : std::uint8_t { left, right, left_zero_points, right_zero_points };

  struct Right {
    const std::int32_t* words;

    /// One row.
    ConstTile zero_points;

    /// May be null.
    const std::int32_t* bias = nullptr;
  };

  using Left = const std::int32_t*;

  struct Row {
    const std::uint8_t* bytes;
    std::uint8_t zero_point;
  };

  ByteGemmFormat(const IntegerPanels& panels, const PointwiseProgram& epilogue,
                 const Operands& operands, const simd::IntegerMicroKernel& micro_kernel);

  const IntegerPanels& panels() const { return panels_; }

  GemmBlocking blocking() const;

  std::int64_t scratch_bytes(Extent rows) const { return rows.rows * row_words_ * word_bytes; }

  /// `for_each_row(visit)` calls `visit` with each `Row` in turn.
  template <class ForEachRow>
  Left pack_left(Extent /*extent*/, const ForEachRow& for_each_row, std::byte* scratch) const {
    auto* const first = reinterpret_cast<std::int32_t*>(scratch);
    std::int32_t* next = first;

    for_each_row([&](const Row& row) {
      micro_kernel_->prepare_row({row.bytes, panels_.depth, row.zero_point, left_is_signed_}, next);
      next += row_words_;
    });
    return first;
  }

  simd::Prefetch memory_of(const Right& matrix, std::int64_t panel, Range /*depth*/) const {
    return {reinterpret_cast<const std::byte*>(matrix.words + panel * panels_.words_per_panel),
            panels_.words_per_panel * word_bytes};
  }

  Right open_panel(const Right& matrix, std::int64_t panel, Range /*depth*/, std::int64_t /*rows*/,
                   std::byte* /*scratch*/) const {
    const std::int64_t column = panels_.columns[panel].first;
    return {matrix.words + panel * panels_.words_per_panel, matrix.zero_points.from(0, column),
            matrix.bias == nullptr ? nullptr : matrix.bias + column};
  }

  void multiply(Left rows, const Right& panel, const GemmStrip& strip) const;

 private:
  static constexpr std::int64_t word_bytes = sizeof(std::int32_t);

  const simd::IntegerMicroKernel* micro_kernel_;
  bool left_is_signed_;
  bool right_is_signed_;
  bool gives_floats_;
  IntegerPanels panels_;
  std::int64_t row_words_;
};

class PackIntegersKernel {
 public:
  /// The batch axes, then one axis that holds the words of a matrix's panels.
  static Layout stored_layout(const Layout& dense);

  PackIntegersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(const ConstTile& source, std::int64_t columns, std::int32_t* panel) const;

  bool is_signed_;
  IntegerPanels panels_;
  LoopNest matrices_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  SharedWork work_;
};

}  // namespace headrace::cpu
