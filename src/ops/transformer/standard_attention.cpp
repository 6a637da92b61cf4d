#include <limits>

#include "ops/registrar.h"
#include "ops/transformer/cache.h"
#include "ops/transformer/heads.h"
#include "ops/transformer/visible_keys.h"

namespace headrace {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

enum Input : std::uint8_t { query, key, value, mask, past_key, past_value, key_lengths };

/// The values of `qk_matmul_output_mode`.
enum Shown : std::uint8_t { product, capped, masked, weights };

bool has_merged_heads(Expansion& node) {
  const std::optional<Dims>& shape = node.input(query)->facts.shape;
  return shape ? shape->size() == 3 : node.definition().integer("q_num_heads", 0) > 0;
}

Term heads_of(Expansion& node, Input input) {
  const Term term = Term(node, node.input(input)).to(node.input(query)->facts.dtype);
  const std::string_view attribute = input == query ? "q_num_heads" : "kv_num_heads";
  if (has_merged_heads(node)) {
    return split_heads(term, node.definition().required<std::int64_t>(attribute));
  }

  const std::int64_t heads = node.definition().integer(attribute, 0);
  return heads > 0 ? expect_shape(term, attribute, {any_size, heads, any_size, any_size}) : term;
}

Term with_past(Expansion& node, Input input, Input past, std::size_t output) {
  const Term added = heads_of(node, input);
  Value* before = node.optional_exact_input(past);

  // The values may have another type than the queries, and their past has theirs.
  const Cache cache =
      before == nullptr ? Cache{added, added} : extend_cache(before, added.to(before->facts.dtype));
  if (node.has_output(output)) {
    node.set_output_as(node.exact_input(input)->facts.dtype, cache.present, output);
  }
  return cache.rows.to(added.dtype());
}

/// With four axes, and an entry for each key. From opset 24, a mask hides the keys that it is too
/// short for.
Term whole_mask(Expansion& node, const AttentionSteps& steps) {
  Term given(node, node.input(mask));
  if (given.dtype() != DataType::boolean) {
    given = given.to(node.input(query)->facts.dtype);
  }

  if (node.definition().opset >= 24) {
    const Term length = size_along(given, -1);
    if (static_cast<Value*>(length) != steps.key_count()) {
      Value* pads = size_list(node, {0, (steps.key_count() - length).at_least(0)});
      Value* filler = given.like(given.dtype() == DataType::boolean ? 0 : -infinity);
      given = {node, node.apply("Pad", {given, pads, filler, node.integers({-1})})};
    }
  }
  return repeat_to(given, {1, 1, 1, steps.key_count()});
}

std::optional<std::int64_t> window_size(const Definition& definition, std::string_view name) {
  const std::int64_t size = definition.opset < 25 ? -1 : definition.integer(name, -1);
  if (size < -1) {
    fail<ModelError>("{} must be -1 or more, but is {}", name, size);
  }

  // No sequence is this long, and a position plus this cannot overflow.
  constexpr std::int64_t endless = std::int64_t{1} << 52;
  return size < 0 || size >= endless ? std::nullopt : std::optional(size);
}

KeyRange key_range(Expansion& node, const AttentionSteps& steps) {
  KeyRange range;
  Term position = insert_axes(steps.query_positions(), {0, 1});

  if (Value* given = node.optional_input(key_lengths)) {
    const Term lengths = expect_shape(Term(node, given).to(DataType::int64), "nonpad_kv_seqlen",
                                      {size_along({node, node.input(query)}, 0)});
    range.end_at(insert_axes(lengths, {1, 2, 3}));
    range.may_be_empty = true;
  }

  // The queries are the last of the keys that count.
  if (Value* past = node.optional_exact_input(past_key)) {
    position = position + size_along({node, past}, 2);
  } else if (range.end) {
    position = position + (*range.end - steps.query_count());
  }

  const Definition& definition = node.definition();
  if (definition.flag("is_causal")) {
    range.end_at(position + 1);
  }
  if (const auto size = window_size(definition, "right_window_size")) {
    range.end_at(position + (*size + 1));
  }
  if (const auto size = window_size(definition, "left_window_size")) {
    range.first = position - *size;
    range.may_be_empty = true;
  }
  return range;
}

void expand_attention(Expansion& node) {
  const Definition& definition = node.definition();
  if ((node.optional_exact_input(past_key) == nullptr) !=
      (node.optional_exact_input(past_value) == nullptr)) {
    fail<ModelError>("past_key and past_value must come together");
  }

  const std::int64_t shown = definition.integer("qk_matmul_output_mode", product);
  if (shown < product || shown > weights) {
    fail<ModelError>("qk_matmul_output_mode must be from 0 to 3, but is {}", shown);
  }

  // It only chooses a rounding, and the softmax is never narrower than float32 or its inputs.
  definition.ignore({"softmax_precision"});

  AttentionSteps steps(heads_of(node, query), with_past(node, key, past_key, 1),
                       with_past(node, value, past_value, 2), definition.find<float>("scale"));

  const auto show_scores = [&](Shown stage) {
    if (node.has_output(3) && shown == stage) {
      node.set_output(steps.scores(), 3);
    }
  };
  show_scores(product);

  // The cap comes first, or it would bring the hidden keys back.
  steps.cap(definition.number("softcap", 0));
  show_scores(capped);

  std::optional<Term> given;
  if (node.optional_input(mask) != nullptr) {
    given = whole_mask(node, steps);
    if (given->dtype() == DataType::boolean) {
      steps.keep(steps.operand(*given), -infinity);
    } else {
      steps.add(steps.operand(*given));
    }
  }

  const KeyRange range = key_range(node, steps);
  hide_other_keys(steps, range);
  show_scores(masked);

  const std::optional<Term> has_key = sees_a_key(given, range, steps.key_count());
  if (node.has_output(3) && shown == weights) {
    node.set_output(zero_without_key(has_key, steps.weights()), 3);
  }
  const Term result = zero_without_key(has_key, steps.result());
  node.set_output(has_merged_heads(node) ? merge_heads(result) : result);
}

}  // namespace

void register_standard_attention(Registrar& registrar) {
  registrar.add_expansion("Attention", 23, &expand_attention);
}

}  // namespace headrace
