// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_FINISHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_FINISHER_INL_H
#undef HEADRACE_CPU_SIMD_FINISHER_INL_H
#else
#define HEADRACE_CPU_SIMD_FINISHER_INL_H
#endif

#include <array>

#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/gemm/microkernels/requantizer-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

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

  /// Only if the post-ops are one.
  const Requantizer& requantizer() const { return requantizer_; }

  /// Whether that does all that there is to do.
  bool only_requantizes() const { return only_requantizes_; }

  using Routine = void (*)(const Finisher& finisher, Range rows, const Tile& sums);

 private:
  PerColumn<std::int32_t> starts_;
  PerColumn<std::int32_t> zero_points_;
  Requantizer requantizer_;
  Destination destination_;
  bool only_requantizes_ = false;

  Routine add_row_terms_ = nullptr;
  Routine finish_;
};

/// Queues the sums of tiles that follow each other for a finisher. A row that becomes bytes is one
/// long chain of instructions, and 6 rows take 1.7 times as long each as 48, so those tiles are
/// collected. Floats go once they fill the finisher's tile, so that their stores drain during the
/// next.
template <std::int64_t rows, std::int64_t vectors>
class SumQueue {
 public:
  static constexpr std::int64_t width = vectors * lanes;

  /// A multiple of every tile's.
  static constexpr std::int64_t most_rows = 24 * (tile_vectors / vectors);

  /// Apart from the queue, which can then live in registers.
  struct alignas(cache_line_bytes) Storage : std::array<float, most_rows * width> {};

  HWY_INLINE SumQueue(Storage& storage, const Finisher* finisher, Range all_rows)
      : words_(storage.data()), finisher_(finisher), first_(all_rows.first), end_(all_rows.end()) {}

  HWY_INLINE void push(const Vector* sums) {
    if (done_ == held_) {
      restart();
    }
    SumTile<rows, vectors>::set_aside(sums, &words_[held_ * width]);
    held_ += rows;

    const bool gives_bytes = finisher_->destination().result.column_stride == 1;
    if (first_ + held_ == end_ || held_ + rows > most_rows ||
        (!gives_bytes && held_ % tile_rows == 0)) {
      finisher_->finish({first_ + done_, held_ - done_}, float_tile(&words_[done_ * width], width));
      restart();
    }
  }

  /// For a finisher that only requantizes. Between the next tile's dot products, this runs on the
  /// units that they leave idle. On Zen 5 that hides half of its time.
  template <Residual residual>
  HWY_INLINE void finish_some() {
    constexpr std::int64_t group_rows = Requantizer::group_rows(vectors);
    if (done_ < held_) {
      // Its numbers must stay in memory, since the sums have most of the registers.
      const Requantizer* requantizer = &finisher_->requantizer();
      keep_in_register(requantizer);

      requantizer->finish_group<vectors, residual>(
          {first_ + done_, group_rows},
          reinterpret_cast<const std::int32_t*>(&words_[done_ * width]), width);
      done_ += group_rows;
    }
  }

 private:
  HWY_INLINE void restart() {
    first_ += held_;
    held_ = done_ = 0;
  }

  float* words_;
  const Finisher* finisher_;

  /// The product's row that the words begin with, and the end of all rows.
  std::int64_t first_;
  std::int64_t end_;

  std::int64_t held_ = 0;
  std::int64_t done_ = 0;
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
