#include <limits>

#include "ops/registrar.h"
#include "ops/transformer/heads.h"

namespace headrace {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

enum Input : std::uint8_t { query, key, value, mask, past_key, past_value, key_lengths };

/// The values of `qk_matmul_output_mode`.
enum Shown : std::uint8_t { product, masked, capped, weights };

bool has_merged_heads(Expansion& node) {
  const std::optional<Dims>& shape = node.input(query)->facts.shape;
  return shape ? shape->size() == 3 : node.definition().integer("q_num_heads", 0) > 0;
}

Term heads_of(Expansion& node, Input input) {
  const Term term = Term(node, node.input(input)).to(node.input(query)->facts.dtype);
  if (!has_merged_heads(node)) {
    return term;
  }
  return split_heads(term, node.definition().required<std::int64_t>(
                               input == query ? "q_num_heads" : "kv_num_heads"));
}

Term with_past(Expansion& node, Input input, Input past, std::size_t output) {
  Term present = heads_of(node, input);
  if (Value* before = node.optional_input(past)) {
    present = join_along(2, {Term(node, before).to(present.dtype()), present});
  }
  if (node.has_output(output)) {
    node.set_output_as(node.exact_input(input)->facts.dtype, present, output);
  }
  return present;
}

/// From opset 24, a mask hides the keys that it is too short for.
Term whole_mask(Expansion& node, const AttentionSteps& steps) {
  const Term given(node, node.input(mask));
  if (node.definition().opset < 24) {
    return given;
  }

  const Term length = size_along(given, -1);
  if (static_cast<Value*>(length) == steps.key_count()) {
    return given;
  }
  Value* pads = size_list(node, {0, (steps.key_count() - length).at_least(0)});
  Value* filler = given.like(given.dtype() == DataType::boolean ? 0 : -infinity);
  return {node, node.apply("Pad", {given, pads, filler, node.integers({-1})})};
}

void expand_attention(Expansion& node) {
  const Definition& definition = node.definition();
  if ((node.optional_input(past_key) == nullptr) != (node.optional_input(past_value) == nullptr)) {
    fail<ModelError>("past_key and past_value must come together");
  }

  AttentionSteps steps(heads_of(node, query), with_past(node, key, past_key, 1),
                       with_past(node, value, past_value, 2), definition.find<float>("scale"));

  const auto show = [&](Shown stage) {
    if (node.has_output(3) && definition.integer("qk_matmul_output_mode", product) == stage) {
      node.set_output(stage == weights ? steps.weights() : steps.scores(), 3);
    }
  };
  show(product);

  const float limit = definition.number("softcap", 0);
  std::vector<Term> conditions;

  if (node.optional_input(mask) != nullptr) {
    const Term given = steps.operand(whole_mask(node, steps));
    if (given.dtype() == DataType::boolean) {
      conditions.push_back(given);
    } else {
      steps.add(given);
      if (limit > 0) {
        const Term bias = given.to(DataType::float32);
        conditions.push_back(bias.like(-infinity) < bias);
      }
    }
  }
  if (definition.flag("is_causal")) {
    Value* past = node.optional_input(past_key);
    const Term positions = steps.query_positions();
    conditions.push_back(steps.key_positions() <=
                         (past == nullptr ? positions : positions + size_along({node, past}, 2)));
  }
  if (Value* lengths = node.optional_input(key_lengths)) {
    conditions.push_back(steps.key_positions() < steps.per_sample({node, lengths}));
  }

  // A query that may see no key, such as one of left padding, gets a finite result: a NaN there
  // would reach every other query in the next layer.
  const auto hide = [&](double others) {
    for (const Term& condition : conditions) {
      steps.keep(condition, others);
    }
  };

  if (node.has_output(3)) {
    const AttentionSteps unmasked = steps;
    hide(-infinity);
    show(masked);
    steps.cap(limit);
    show(capped);
    steps = unmasked;
  }

  // The cap comes first, or it would bring the hidden keys back.
  steps.cap(limit);
  hide(std::numeric_limits<float>::lowest());
  show(weights);
  node.set_output(has_merged_heads(node) ? merge_heads(steps.result()) : steps.result());
}

}  // namespace

void register_standard_attention(Registrar& registrar) {
  registrar.add_expansion("Attention", 23, &expand_attention);
}

}  // namespace headrace
