// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_FINISHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_FINISHER_INL_H
#undef HEADRACE_CPU_SIMD_FINISHER_INL_H
#else
#define HEADRACE_CPU_SIMD_FINISHER_INL_H
#endif

#include <array>

#include "cpu/gemm/microkernels/finisher.h"
#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// The sums, one row of the panel and one element of the left operand fill the registers.
inline constexpr std::int64_t tile_rows = 6;
inline constexpr std::int64_t tile_vectors = vector_registers / 8;
inline constexpr std::int64_t panel_columns = tile_vectors * lanes;

/// A number for each column of a panel.
template <class T>
struct alignas(cache_line_bytes) PerColumn : std::array<T, panel_columns> {};

/// The post-ops that nearly every layer of a quantized network has: a scale and a bias, perhaps a
/// residual, and bytes again. They have loops of their own, which need a third of the instructions.
struct Requantization {
  /// The sums may be quantized once before the residual is added, as QDQ files have it.
  enum class Residual : std::uint8_t { none, added, added_to_bytes };

  PerColumn<float> scales;
  PerColumn<float> biases;

  Residual residual_kind;
  const PostOp* residual;

  /// For `added_to_bytes`.
  const PostOp* dequantize;

  /// The last post-op, and what its bytes lie between, less their zero point.
  const PostOp* quantize;
  float lowest;
  float highest;
};

/// Finishes up to a panel's columns, a few rows at a time. All that does not depend on the rows is
/// worked out once, since a shallow product's tile takes only 50 cycles.
class Finisher {
 public:
  explicit Finisher(const Destination& destination);

  explicit Finisher(const PanelProduct& product)
      : Finisher({product.extent.columns, product.terms, product.post_ops, product.result,
                  product.result_lead}) {}

  /// Starts a tile of integer sums, with the term of a zero point that all rows share.
  template <std::int64_t rows, std::int64_t vectors>
  HWY_INLINE void begin(Vector* sums) const {
    const float* starts = reinterpret_cast<const float*>(starts_.data());
    keep_in_register(starts);
    SumTile<rows, vectors>::for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
      sum = load(starts + index % vectors * lanes);
    });
  }

  /// `sums` begins with the first of the rows, and may be overwritten.
  HWY_INLINE void finish(Range rows, const Tile& sums) const {
    if (add_row_terms_ != nullptr) {
      add_row_terms_(*this, rows, sums);
    }
    finish_(*this, rows, sums);
  }

  const Destination& destination() const { return destination_; }

  /// What `begin` gives each row.
  const PerColumn<std::int32_t>& starts() const { return starts_; }

  /// Only if the rows have sums.
  const PerColumn<std::int32_t>& zero_points() const { return zero_points_; }

  const Requantization& requantization() const { return requantization_; }

  using Routine = void (*)(const Finisher& finisher, Range rows, const Tile& sums);

 private:
  PerColumn<std::int32_t> starts_;
  PerColumn<std::int32_t> zero_points_;
  Requantization requantization_;
  Destination destination_;

  Routine add_row_terms_ = nullptr;
  Routine finish_;
};

/// Hands tiles of sums to a finisher. A row that becomes bytes is one long chain of instructions,
/// and 6 rows take 1.7 times as long each as 48, so those tiles are collected. Floats go once they
/// fill the finisher's tile, so that their stores drain during the next.
template <std::int64_t rows, std::int64_t vectors>
class SumBuffer {
 public:
  HWY_INLINE void add(const Vector* sums, std::int64_t first_row, bool is_last,
                      const Finisher& finisher) {
    constexpr std::int64_t width = vectors * lanes;
    SumTile<rows, vectors, Whole>::set_aside(sums, &words_[held_ * width]);
    held_ += rows;

    const bool gives_bytes = finisher.destination().result.column_stride == 1;
    if (is_last || held_ + rows > most_rows || (!gives_bytes && held_ % tile_rows == 0)) {
      finisher.finish({first_row + rows - held_, held_}, float_tile(words_.data(), width));
      held_ = 0;
    }
  }

 private:
  /// A multiple of every tile's.
  static constexpr std::int64_t most_rows = 24 * (tile_vectors / vectors);

  alignas(cache_line_bytes) std::array<float, most_rows * vectors * lanes> words_;
  std::int64_t held_ = 0;
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
