#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// A power of two that brings numbers of up to the magnitude `peak` to where a sum of their squares
/// neither overflows nor vanishes. It is 1 for all but extreme numbers.
inline Term scale_for_squares(const Term& peak) {
  // A third of the type's exponents, which leaves room for a sum of 2^30 squares.
  const double limit = peak.dtype() == DataType::float32 ? 0x1p40 : 0x1p300;
  return select(peak.like(limit) < peak, peak.like(1 / (limit * limit)),
                select(peak < 1 / limit, peak.like(limit * limit * 0x1p8), peak.like(1)));
}

}  // namespace headrace
