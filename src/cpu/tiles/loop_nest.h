#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/layout.h"
#include "cpu/tiles/arithmetic.h"

namespace headrace::cpu {

/// The axes of `shape` from `first` up to `end`.
Shape axes_between(const Shape& shape, std::size_t first, std::size_t end);

/// The strides, in bytes, of `layout` without its last `dropped` axes, broadcast to `rank` axes.
Strides byte_strides(const Layout& layout, std::size_t rank, std::size_t dropped = 0);

/// The axes from the largest stride to the smallest. Those of size 1 come first.
PerAxis<std::int64_t> memory_order(const Layout& layout);

/// Loops that walk several strided operands together, in row-major order. Axes of size 1 are gone,
/// and neighbours along which every operand is evenly spaced are merged.
class LoopNest {
 public:
  static constexpr std::size_t max_operands = 10;

  /// Bytes, for each operand.
  using Offsets = std::array<std::int64_t, max_operands>;

  struct Axis {
    std::int64_t size = 1;
    Offsets strides{};
  };

  LoopNest() = default;

  /// `operands` holds each operand's strides in bytes. Those past the shape's rank are ignored.
  LoopNest(const Shape& shape, std::span<const Strides> operands);

  /// The number of positions.
  std::int64_t count() const;

  /// Of size 1 if there are no loops.
  const Axis& innermost() const { return innermost_; }

  /// Removes a loop, for the caller to run itself.
  Axis take_innermost();

  /// The same for the loop in which an operand takes the shortest steps.
  Axis take_densest(std::size_t operand);

  Offsets offsets_at(std::int64_t position) const;

  /// Cuts a range of positions into runs along the innermost loop, and calls `visit(run, offsets)`
  /// with each and the offsets at its start.
  template <class Visitor>
  void for_each_run(Range range, const Visitor& visit) const {
    Offsets offsets{};

    // The runs that follow along the next loop. Theirs need no division.
    std::int64_t easy_runs = 0;

    for (std::int64_t first = range.first; first < range.end();) {
      std::int64_t passed = 0;
      if (easy_runs > 0) {
        --easy_runs;
        for (std::size_t operand = 0; operand < max_operands; ++operand) {
          offsets[operand] += outer_.back().strides[operand];
        }
      } else {
        offsets = offsets_at(first);
        passed = outer_.empty() ? first : first % innermost_.size;
        if (passed == 0 && !outer_.empty()) {
          easy_runs = outer_.back().size - 1 - first / innermost_.size % outer_.back().size;
        }
      }

      const Range run{first, std::min(innermost_.size - passed, range.end() - first)};
      visit(run, std::as_const(offsets));
      first = run.end();
    }
  }

 private:
  /// Outermost first. Most nests have one loop, and so allocate nothing.
  std::vector<Axis> outer_;
  Axis innermost_;
};

}  // namespace headrace::cpu
