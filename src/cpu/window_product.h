#pragma once

#include "cpu/simd/routines.h"
#include "cpu/simd/taps.h"
#include "cpu/window_walk.h"

namespace headrace::cpu {

/// A convolution of one group's channels, as a matrix product. The filters are the left operand,
/// and are read in place. The right one is what the window sees at a panel's worth of positions,
/// and is gathered just before it is used, so it never leaves the cache.
class WindowProduct {
 public:
  /// Rows of [channels, taps].
  struct Filters {
    const float* weights;
    std::int64_t count;
    std::int64_t stride;
  };

  WindowProduct(const Window& window, std::int64_t channels);

  const WindowWalk& walk() const { return walk_; }

  /// The output positions, cut into panels.
  const Partition& panels() const { return panels_; }

  std::int64_t scratch_floats() const;

  /// A rough cost of one panel.
  double cycles(std::int64_t filters) const;

  /// Writes a row for each filter, with a column for each position of the panel.
  void multiply(const float* input, const Filters& filters, std::int64_t panel, const Tile& result,
                float* scratch) const;

 private:
  void gather(const float* input, Range channels, Range positions, float* panel) const;

  const simd::Multiplier* multiplier_;
  simd::TapRoutine copy_;
  WindowWalk walk_;
  bool overhangs_;
  Partition panels_;
  Partition passes_;
};

}  // namespace headrace::cpu
