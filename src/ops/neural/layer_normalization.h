#pragma once

#include "ops/pointwise/term.h"
#include "primitives/normalize.h"

namespace headrace {

/// A norm without its gain and shift, of float32 or float64.
Term normalized(const Term& input, const NormalizeParameters& parameters);

/// The mean over those axes, which it keeps. That of equal numbers is exactly their value, which a
/// norm needs: it would magnify one rounding to about 1.
Term refined_mean(const Term& input, Value* axes);

/// These keep the input's rank.
struct Statistics {
  Term mean;
  Term inverse_deviation;
};

/// Only training reads them, so they are computed apart, and dropped when nothing does.
Statistics statistics_of(const Term& input, const NormalizeParameters& parameters);

}  // namespace headrace
