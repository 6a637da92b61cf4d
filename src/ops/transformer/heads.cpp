#include "ops/transformer/heads.h"

namespace headrace {
namespace {

Term with_four_axes(const Term& term, std::string_view what) {
  return expect_shape(term, what, {any_size, any_size, any_size, any_size});
}

Term product(const Term& left, const Term& right) {
  return {left.node(), left.node().apply("MatMul", {left, right})};
}

}  // namespace

Term split_heads(const Term& hidden, const AxisSize& heads) {
  const Term checked = expect_shape(hidden, "a hidden state", {any_size, any_size, any_size});
  return permute_axes(split_axis(checked, 2, heads), {0, 2, 1, 3});
}

Term merge_heads(const Term& heads) {
  return merge_axes(permute_axes(heads, {0, 2, 1, 3}), 2);
}

Term score_scale(const Term& query, std::optional<float> scale) {
  if (scale) {
    return query.like(*scale);
  }
  const Term size = size_along(query, 3).to(query.dtype());
  return size.then(Function::square_root).then(Function::reciprocal);
}

AttentionSteps::AttentionSteps(const Term& query, const Term& key, const Term& value,
                               std::optional<float> scale)
    : query_heads_(size_along(query, 1)),
      key_heads_(size_along(key, 1)),
      is_grouped_(static_cast<Value*>(query_heads_) != key_heads_),
      query_count_(size_along(query, 2)),
      key_count_(size_along(key, 2)),
      batch_(size_along(query, 0)),
      value_(expect_shape(value, "the values", {batch_, key_heads_, key_count_, any_size})),
      scores_(with_four_axes(query, "the queries")) {
  const Term size = size_along(query, 3);
  Term keys =
      permute_axes(expect_shape(key, "the keys", {batch_, any_size, any_size, size}), {0, 1, 3, 2});

  if (is_grouped_) {
    scores_ = split_axis(scores_, 1, key_heads_);
    keys = insert_axes(keys, {2});
    value_ = insert_axes(value_, {2});
  }

  scores_ = product(scores_, keys) * score_scale(query, scale);
}

Term AttentionSteps::operand(const Term& term) const {
  // Expanding checks the sizes and costs nothing. The last two axes stay, since a mask that is
  // the same for all queries is cheaper to apply.
  const Term whole = expect_shape(repeat_to(term, {batch_, query_heads_, 1, key_count_}), "a mask",
                                  {batch_, query_heads_, any_size, key_count_});
  return is_grouped_ ? split_axis(whole, 1, key_heads_) : whole;
}

Term AttentionSteps::for_all_heads(const Term& term) const {
  return is_grouped_ ? insert_axes(term, {1}) : term;
}

Term AttentionSteps::per_sample(const Term& vector) const {
  const Term checked = expect_shape(vector.to(DataType::int64), "the lengths", {batch_});
  return for_all_heads(insert_axes(checked, {1, 2, 3}));
}

Term AttentionSteps::query_positions() const {
  return insert_axes(count_to(query_count_), {1});
}

Term AttentionSteps::key_positions() const {
  return count_to(key_count_);
}

void AttentionSteps::add(const Term& bias) {
  scores_ = scores_ + bias.to(scores_.dtype());
}

void AttentionSteps::cap(float limit) {
  if (limit > 0) {
    scores_ = (scores_ / limit).then(Function::tanh) * limit;
  }
}

void AttentionSteps::keep(const Term& condition, double others) {
  scores_ = select(condition, scores_, scores_.like(others));
}

void AttentionSteps::set_sinks(const Term& sinks) {
  const Term whole = repeat_to(insert_axes(sinks.to(scores_.dtype()), {1, 2}),
                               {batch_, query_heads_, query_count_, 1});
  sinks_ = is_grouped_ ? split_axis(whole, 1, key_heads_) : whole;
}

Term AttentionSteps::scores() const {
  return ungrouped(scores_);
}

Term AttentionSteps::weights() const {
  return ungrouped(softmax());
}

Term AttentionSteps::result() const {
  return expect_shape(ungrouped(product(softmax(), value_)), "the result under these masks",
                      {any_size, any_size, query_count_, any_size});
}

Term AttentionSteps::ungrouped(const Term& term) const {
  return is_grouped_ ? merge_axes(term, 1) : term;
}

Term AttentionSteps::softmax() const {
  return sinks_ ? slice_axis(join_along(-1, {scores_, *sinks_}).apply("Softmax"), -1, 0, -1)
                : scores_.apply("Softmax");
}

}  // namespace headrace
