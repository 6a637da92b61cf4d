#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// A KV cache [batch, heads, `length`, size] in which each sample has as many of the past's rows as
/// `starts` says, then the added ones, and then zeros. `length` is at least that of the past.
///
/// If the past and the result are one variable, it is updated in place. A past without rows may
/// have heads of any size, since some files leave that open.
Term append_to_cache(const Term& past, const Term& added, const Term& starts, const Term& length);

}  // namespace headrace
