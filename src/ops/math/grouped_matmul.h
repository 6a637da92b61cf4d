#pragma once

#include "ops/pointwise/term.h"

// The rows are sorted by group, so that each group's are one matrix and its weights are read once.

namespace headrace {

/// Each row of a matrix, once for each group that it has chosen, in the order of the groups.
class RowsByGroup {
 public:
  /// `choices` are int64 [rows, choices of a row], and below `group_count`.
  RowsByGroup(const Term& input, const Term& choices, const Term& group_count);

  const Term& rows() const { return rows_; }

  /// That of each of those rows.
  const Term& groups() const { return groups_; }

  /// From a result for each of those rows to [rows, choices of a row, columns].
  Term by_choice(const Term& results) const;

 private:
  Term choices_;

  /// Where each choice goes, and which choice comes to each place.
  Term places_;
  Term order_;

  Term rows_;
  Term groups_;
};

/// Each row times the matrix of its group. `matrices` are [groups, depth, columns].
Term multiply_groups(const Term& rows, const Term& groups, const Term& matrices);

}  // namespace headrace
