#pragma once

#include <algorithm>
#include <array>

#include "cpu/arithmetic.h"
#include "primitives/window.h"

namespace headrace::cpu {

/// Whether each output along the axis sees just the input at its own position.
bool passes_through(const WindowAxis& axis);

/// Finds what a window reads from one dense plane, which is all spatial axes of one channel. Taps
/// and output positions are numbered in row-major order. A dilation may be negative here.
class WindowWalk {
 public:
  explicit WindowWalk(const Window& window);

  std::int64_t input_size() const { return product(&WindowAxis::input); }

  std::int64_t output_size() const { return product(&WindowAxis::output); }

  std::int64_t taps() const { return product(&WindowAxis::taps); }

  /// The distance between the inputs of a run.
  std::int64_t step() const { return axes_.back().stride; }

  /// The depth, the height and the width.
  const std::array<WindowAxis, max_window_rank>& axes() const { return axes_; }

  /// Calls `visit(tap, run, source)` for each run of the outputs `positions` whose tap lies in the
  /// input. `run` counts from the first of `positions`, and `source` is where its first input lies
  /// in the plane. Each output meets its taps in order, however the positions are cut.
  template <class Visitor>
  void for_each_run(Range positions, const Visitor& visit) const {
    const auto& [depth, height, width] = axes_;

    for (std::int64_t first = positions.first; first < positions.end();) {
      const std::int64_t row = first / width.output;
      const std::int64_t column = first % width.output;
      const Range columns{column, std::min(width.output - column, positions.end() - first)};

      for (std::int64_t depth_tap = 0; depth_tap < depth.taps; ++depth_tap) {
        const std::int64_t z = depth.locate(row / height.output, depth_tap);

        for (std::int64_t height_tap = 0; height_tap < height.taps; ++height_tap) {
          const std::int64_t y = height.locate(row % height.output, height_tap);
          if (z < 0 || z >= depth.input || y < 0 || y >= height.input) {
            continue;
          }

          for (std::int64_t width_tap = 0; width_tap < width.taps; ++width_tap) {
            if (const Range run = inside(columns, width_tap); run.count > 0) {
              visit((depth_tap * height.taps + height_tap) * width.taps + width_tap,
                    Range{first - positions.first + run.first - column, run.count},
                    (z * height.input + y) * width.input + width.locate(run.first, width_tap));
            }
          }
        }
      }
      first += columns.count;
    }
  }

 private:
  std::int64_t product(std::int64_t WindowAxis::*field) const {
    return axes_[0].*field * axes_[1].*field * axes_[2].*field;
  }

  /// Those of the last axis's outputs whose tap lies in the input. The count may be negative.
  Range inside(Range columns, std::int64_t tap) const;

  std::array<WindowAxis, max_window_rank> axes_;
};

/// Cuts planes into blocks whose outputs stay in the first-level cache while all taps pass.
class PlaneBlocks {
 public:
  /// Long enough that the ragged ends of a block's runs cost little.
  static constexpr std::int64_t most_positions = 512;

  /// A third of the smallest first-level cache, which leaves room for the inputs.
  static constexpr std::int64_t block_floats = 2560;

  /// The fewest positions that fill a block and are a multiple of `unit`, such as a row.
  static std::int64_t whole_runs(std::int64_t unit) {
    return next_multiple(block_floats, std::max<std::int64_t>(unit, 1));
  }

  PlaneBlocks(std::int64_t planes, std::int64_t positions, std::int64_t run = most_positions)
      : positions_(positions, std::min(positions, run)),
        planes_(planes, block_floats / positions_.piece_size()) {}

  std::int64_t count() const { return planes_.count() * positions_.count(); }

  /// Of a full block.
  std::int64_t size() const {
    return std::min(planes_.piece_size(), planes_.total()) * positions_.piece_size();
  }

  Range planes(std::int64_t block) const { return planes_[block / positions_.count()]; }

  Range positions(std::int64_t block) const { return positions_[block % positions_.count()]; }

 private:
  Partition positions_;
  Partition planes_;
};

}  // namespace headrace::cpu
