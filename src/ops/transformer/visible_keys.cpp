#include "ops/transformer/visible_keys.h"

#include <limits>

#include "ops/shape/sizes.h"

namespace headrace {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

Term is_shown(const Term& mask) {
  return mask.dtype() == DataType::boolean
             ? mask
             : mask.then(Function::equal, hidden_score).then(Function::logical_not);
}

/// How many keys of its range the mask shows each query, as the difference of two running counts.
/// Combining the two instead would take memory for every pair of a query and a key.
Term count_shown(const Term& mask, const Term& first, const Term& end) {
  Expansion& node = mask.node();
  const Term flags = reshaped(node, is_shown(mask).to(DataType::int32), {node.integers({-1})});
  const Term counts(node,
                    node.apply("CumSum", {join_along(0, {repeat_to(flags.like(0), {1}), flags}),
                                          node.scalar(first, 0)}));

  const Term rows = count_to(size_along(mask, 0) * size_along(mask, 1) * size_along(mask, 2));
  const Term starts =
      reshaped(node, rows, {sizes_of(node, mask, 0, 3), node.integers({1})}) * size_along(mask, 3);
  return take_along(counts, 0, starts + end) - take_along(counts, 0, starts + first);
}

}  // namespace

void hide_other_keys(AttentionSteps& steps, const KeyRange& range) {
  if (range.first) {
    steps.keep(steps.for_all_heads(*range.first) <= steps.key_positions(), hidden_score);
  }
  if (range.end) {
    steps.keep(steps.key_positions() < steps.for_all_heads(*range.end), hidden_score);
  }
}

std::optional<Term> sees_a_key(const std::optional<Term>& mask, const KeyRange& range,
                               const Term& key_count) {
  Expansion& node = key_count.node();
  if (mask && !range.first && !range.end) {
    return is_shown({node, node.apply("ReduceMax", {*mask, node.integers({-1})})});
  }
  if (!mask && !range.may_be_empty) {
    return std::nullopt;
  }

  const auto clamped = [&](const Term& bound) {
    return bound.at_least(0).then(Function::minimum, key_count);
  };
  const Term first = clamped(range.first.value_or(key_count.like(0)));
  const Term end = clamped(range.end.value_or(key_count));
  if (!mask) {
    return first < end;
  }

  const Term count = count_shown(*mask, first, end);
  return count.like(0) < count;
}

Term zero_without_key(const std::optional<Term>& has_key, const Term& rows) {
  return has_key ? select(*has_key, rows, rows.like(0)) : rows;
}

}  // namespace headrace
