#pragma once

#include <cstdint>
#include <span>

#include "cpu/tile.h"

namespace headrace::cpu::simd {

/// One thing that a convolution does to its sums while they are still in registers. Each gives the
/// bits of the pointwise function of the same name.
struct FinishStep {
  enum class Kind : std::uint8_t {
    /// The operand has one number for each filter.
    add,
    multiply,
    divide,
    minimum,
    maximum,

    /// The operand has a dense plane for each filter.
    add_planes,
    multiply_planes,

    /// Writes the sums to the operand's planes, for a later step to read.
    save,
  };

  Kind kind;
  const float* operand;

  /// In floats, from one filter's part of the operand to the next one's.
  std::int64_t filter_stride;
};

using Finish = std::span<const FinishStep>;

/// Takes sums that are already in memory through the steps, in place. `planes` and the operands
/// begin with filter 0.
using FinishRoutine = void (*)(Finish steps, Range filters, Range positions, float* planes,
                               std::int64_t plane_stride);

/// That of the active instruction set.
FinishRoutine finish_routine();

}  // namespace headrace::cpu::simd
