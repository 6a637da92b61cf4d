#pragma once

#include "cpu/simd/filter_product.h"
#include "cpu/simd/window_gather.h"
#include "cpu/window_walk.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// Cuts positions into panels of whole vectors, whose widths differ by one vector at most. A last
/// panel of one vector would run at a fraction of the others' speed.
class EvenPanels {
 public:
  EvenPanels(std::int64_t positions, std::int64_t lanes, std::int64_t most_vectors)
      : positions_(positions),
        lanes_(lanes),
        count_(divide_up(positions, most_vectors * lanes)),
        narrow_vectors_(divide_up(positions, lanes) / std::max<std::int64_t>(count_, 1)),
        wide_count_(divide_up(positions, lanes) - count_ * narrow_vectors_) {}

  std::int64_t count() const { return count_; }

  /// That of the widest, in whole vectors.
  std::int64_t width() const { return (narrow_vectors_ + (wide_count_ > 0 ? 1 : 0)) * lanes_; }

  Range operator[](std::int64_t index) const {
    const std::int64_t first = start_of(index);
    return {first, std::min(start_of(index + 1), positions_) - first};
  }

 private:
  std::int64_t start_of(std::int64_t index) const {
    return (index * narrow_vectors_ + std::min(index, wide_count_)) * lanes_;
  }

  std::int64_t positions_;
  std::int64_t lanes_;
  std::int64_t count_;
  std::int64_t narrow_vectors_;
  std::int64_t wide_count_;
};

/// A convolution of one group's channels, as a matrix product. The filters are the left operand,
/// and are read in place. The right one is what the window sees at a panel's worth of positions,
/// and is gathered just before it is used, so it never leaves the cache.
class WindowProduct {
 public:
  /// A plane for each channel.
  struct Input {
    const float* planes;
    std::int64_t plane_stride;
  };

  /// Rows of [channels, taps].
  struct Filters {
    const float* weights;
    std::int64_t count;
    std::int64_t stride;
  };

  /// A plane for each filter. The panel's first position goes to `first` in each.
  struct Result {
    float* planes;
    std::int64_t plane_stride;
    std::int64_t first;
    simd::Finish finish;
  };

  /// Its sums have one order for all positions.
  WindowProduct(const Window& window, std::int64_t channels);

  /// It may sum the last position of the whole plane in another order.
  WindowProduct(const ConvolutionParameters& parameters, std::int64_t channels);

  const WindowWalk& walk() const { return walk_; }

  /// The output positions, cut into panels.
  const EvenPanels& panels() const { return panels_; }

  std::int64_t scratch_floats() const;

  /// A rough cost of one panel.
  double cycles(std::int64_t filters) const;

  /// `positions` are those of one panel.
  void multiply(const Input& input, const Filters& filters, Range positions, const Result& result,
                float* scratch) const;

 private:
  const simd::FilterMultiplier* multiplier_;
  simd::GatherRoutine gather_;
  simd::FinishRoutine finish_;
  WindowWalk walk_;

  /// Whether each output sees just the input at its own position.
  bool is_pointwise_;
  EvenPanels panels_;
  Partition passes_;
  bool ends_with_lone_position_ = false;
};

}  // namespace headrace::cpu
