#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "primitives/pointwise.h"

namespace headrace::cpu {

/// An operand of an epilogue that is added to a product, such as a bias or a residual.
struct Addend {
  std::size_t operand = 0;

  /// In floats. Zero if the addend is a single row.
  std::int64_t row_stride = 0;
};

/// An epilogue without its first additions, which a product makes while its sums are still in
/// registers. That saves a pass over the result for each, and changes no bit.
struct SplitEpilogue {
  static constexpr std::size_t max_addends = 2;

  SplitEpilogue(const PointwiseProgram& epilogue, std::span<const Layout* const> operands,
                const Layout& result);

  std::array<Addend, max_addends> addends;
  std::size_t addend_count = 0;

  /// It has the same operands as the whole.
  PointwiseProgram rest;
};

}  // namespace headrace::cpu
