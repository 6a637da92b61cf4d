#pragma once

#include "ops/transformer/heads.h"

namespace headrace {

/// The keys that a query may see by its position alone are those from `first` up to `end`. Both
/// broadcast to [batch, 1, queries, 1], and are absent if they hide nothing.
struct KeyRange {
  std::optional<Term> first;
  std::optional<Term> end;

  /// Whether some query may be left without a key.
  bool may_be_empty = false;

  void end_at(const Term& limit) { end = end ? end->then(Function::minimum, limit) : limit; }
};

/// Makes the scores outside the range negative infinity.
void hide_other_keys(AttentionSteps& steps, const KeyRange& range);

/// Whether each query may see any key, with four axes. Absent if all may. It follows from the masks
/// and not from the scores, so that a NaN in the data still shows.
///
/// The mask has four axes, and hides a key with false or with negative infinity.
std::optional<Term> sees_a_key(const std::optional<Term>& mask, const KeyRange& range,
                               const Term& key_count);

/// Zeros in the rows of the queries that see no key.
Term zero_without_key(const std::optional<Term>& has_key, const Term& rows);

}  // namespace headrace
