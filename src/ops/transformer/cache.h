#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// Keys or values [batch, heads, rows, size], after a call.
struct Cache {
  /// For the next call, in the type of the past.
  Term present;

  /// The rows that this call may attend to, in the type of the added ones.
  Term rows;
};

/// The past and then the added rows. A past of 16 bits is not widened, so that it can stay in
/// place.
Cache extend_cache(Value* past, const Term& added);

/// A cache in which each sample has as many of the past's rows as `starts` says, then the added
/// ones, and then zeros. The rows to attend to are as many as the integers in `length` add up to,
/// and it is no shorter than the past.
///
/// It is updated in place if the past and the present are one variable. The same holds for one
/// buffer of the caller's, whose further rows then stay as they are. A past without rows may
/// have heads of any size, since some files leave that open.
Cache append_to_cache(Value* past, const Term& added, const Term& starts,
                      const std::vector<Value*>& length);

}  // namespace headrace
