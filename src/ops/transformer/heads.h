#pragma once

#include "ops/shape/axes.h"

namespace headrace {

/// From [batch, length, heads * size] to [batch, heads, length, size].
Term split_heads(const Term& hidden, const AxisSize& heads);

/// The way back.
Term merge_heads(const Term& heads);

/// What the products of queries and keys are multiplied by. The default is one over the root of the
/// size of a head, which is the query's last axis.
Term score_scale(const Term& query, std::optional<float> scale);

/// Attention, a step at a time, in the form that `fuse_attention` makes one kernel of: a product,
/// pointwise steps on the scores, a softmax and a product.
///
/// Each key head serves a group of query heads. The group is an axis of its own along which keys
/// and values broadcast, so they are never repeated.
class AttentionSteps {
 public:
  /// All are [batch, heads, length, size].
  AttentionSteps(const Term& query, const Term& key, const Term& value, std::optional<float> scale);

  const Term& batch() const { return batch_; }

  const Term& query_count() const { return query_count_; }

  const Term& key_count() const { return key_count_; }

  // These five give operands for the steps.

  /// From one that broadcasts to [batch, heads, queries, keys].
  Term operand(const Term& term) const;

  /// From one with four axes, of which that of the heads is 1.
  Term for_all_heads(const Term& term) const;

  /// From a vector along the batch, as int64.
  Term per_sample(const Term& vector) const;

  Term query_positions() const;
  Term key_positions() const;

  void add(const Term& bias);

  /// Brings the scores smoothly within the limit, if that is above zero.
  void cap(float limit);

  void keep(const Term& condition, double others);

  /// From a vector with a score for each head. It takes part in each softmax, and has no value.
  void set_sinks(const Term& sinks);

  // These three have four axes.

  Term scores() const;
  Term weights() const;
  Term result() const;

 private:
  Term ungrouped(const Term& term) const;
  Term softmax() const;

  Term query_heads_;
  Term key_heads_;
  bool is_grouped_;
  Term query_count_;
  Term key_count_;
  Term batch_;
  Term value_;
  Term scores_;
  std::optional<Term> sinks_;
};

}  // namespace headrace
