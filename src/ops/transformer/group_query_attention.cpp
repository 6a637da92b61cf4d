#include <limits>

#include "ops/microsoft.h"
#include "ops/neural/attention.h"
#include "ops/registrar.h"
#include "ops/transformer/cache.h"
#include "ops/transformer/heads.h"
#include "ops/transformer/rotary.h"
#include "ops/transformer/visible_keys.h"

// ONNX Runtime's attention for decoders. Each sample has a length of its own, and its new keys
// and values go right after that many of its old ones.

namespace headrace {
namespace {

enum Input : std::uint8_t {
  query,
  key,
  value,
  past_key,
  past_value,
  last_positions,
  total_length,
  cosines,
  sines,
  positions,
  bias,
  sinks,
};

Term flat_integers(Expansion& node, Input input) {
  return reshaped({node, node.input(input)}, {-1}).to(DataType::int64);
}

Term longest_length(Expansion& node) {
  return expect_shape(flat_integers(node, total_length), "total_sequence_length", {1});
}

/// For each sample and new token. On the first prompt, ONNX Runtime reads only the first of the
/// given positions, and counts on from it in every sample.
Term rotary_positions(const Term& starts, const Term& count) {
  Expansion& node = starts.node();
  if (node.optional_input(positions) == nullptr) {
    return insert_axes(starts, {1}) + count_to(count);
  }

  const Term given = expect_shape(Term(node, node.input(positions)).to(DataType::int64),
                                  "position_ids", {any_size, any_size});
  const Term first = slice_axis(slice_axis(given, 0, 0, 1), 1, 0, 1);
  return select(longest_length(node).then(Function::equal, count), first + count_to(count), given);
}

/// The queries, keys and values, which may come side by side in the first input.
std::vector<Term> new_heads(Expansion& node) {
  const auto heads = node.definition().required<std::int64_t>("num_heads");
  const auto key_heads = node.definition().required<std::int64_t>("kv_num_heads");
  const Term first(node, node.input(query));

  if (node.optional_input(key) != nullptr) {
    // A layer that reads another's cache brings no keys.
    const Term queries = size_along(first, 1);
    const Term keys = size_along({node, node.input(key)}, 1);
    const Term count =
        static_cast<Value*>(keys) == queries ? keys : select(keys <= 0, keys, queries);

    const auto split = [&](Input input) {
      return split_heads(expect_shape({node, node.input(input)}, "the new keys and values",
                                      {size_along(first, 0), count, any_size}),
                         key_heads);
    };
    return {split_heads(first, heads), split(key), split(value)};
  }

  const Term keys_end = size_list(node, {heads}) + size_list(node, {key_heads});
  const Term end = keys_end + size_list(node, {key_heads});
  const Term all = split_heads(first, end);
  return {slice_axis(all, 1, 0, heads), slice_axis(all, 1, heads, keys_end),
          slice_axis(all, 1, keys_end, end)};
}

Cache updated_cache(Input past_input, const Term& added, const Term& starts) {
  Expansion& node = added.node();
  Value* past = node.optional_exact_input(past_key) == nullptr ? slice_axis(added, 2, 0, 0)
                                                               : node.exact_input(past_input);
  return append_to_cache(past, added, starts, {node.input(total_length)});
}

KeyRange range_within_lengths(const Term& starts, const Term& lengths,
                              const AttentionSteps& steps) {
  const Definition& definition = starts.node().definition();
  const Term length = insert_axes(lengths, {1, 2, 3});

  // A query of the padding sees what its sample's last one does.
  const Term own_end = (insert_axes(starts + 1, {1, 2, 3}) + steps.query_positions())
                           .then(Function::minimum, length);
  KeyRange range{.end = definition.flag("causal", /*fallback=*/true) ? own_end : length};

  if (const std::int64_t window = definition.integer("local_window_size", -1); window >= 0) {
    range.first = own_end - size_list(starts.node(), {window});
    range.may_be_empty = window == 0;
  }
  return range;
}

void expand_group_query_attention(Expansion& node) {
  refuse_inputs(node, {{12, "k_scale"},
                       {13, "v_scale"},
                       {14, "q_norm_weight"},
                       {15, "k_norm_weight"},
                       {16, "query_seqlens"}});
  refuse_flags(node, {"qk_output", "kv_cache_bit_width", "sliding_window_cache"});
  refuse_output(node, 3, "output_qk");

  const Definition& definition = node.definition();
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
    if (definition.find<std::string>(name).value_or("NONE") != "NONE") {
      fail<UnsupportedError>("the attribute {} is not supported", name);
    }
  }

  // These only apply to the norms' weights, which were refused.
  definition.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});

  std::vector<Term> heads = new_heads(node);
  const Term count = size_along(heads[query], 2);
  const Term key_count = size_along(heads[key], 2);
  const bool has_all_keys = static_cast<Value*>(key_count) == count;

  // A prompt may be padded on the right, and is then longer than its sample's length.
  const Term lengths = expect_shape(flat_integers(node, last_positions), "seqlens_k",
                                    {size_along(heads[query], 0)}) +
                       1;
  const Term starts = (lengths - count).at_least(0);

  const bool is_interleaved = definition.flag("rotary_interleaved");
  if (definition.flag("do_rotary")) {
    const Term places = rotary_positions(starts, count);
    for (const Input input : {query, key}) {
      const Term own =
          input == query || has_all_keys ? places : slice_axis(places, 1, 0, key_count);
      heads[input] = rotate(heads[input], take_along({node, node.input(cosines)}, 0, own),
                            take_along({node, node.input(sines)}, 0, own), is_interleaved);
    }
  }

  const Term key_starts = (lengths - key_count).at_least(0);
  const Cache keys = updated_cache(past_key, heads[key], key_starts);
  const Cache values = updated_cache(past_value, heads[value], key_starts);

  const bool has_window = definition.integer("local_window_size", -1) >= 0;
  const Term read_values(node,
                         has_window ? node.apply(ReadOnlyIfVisible(), {values.rows}) : values.rows);

  const float scale = definition.number("scale", 0);
  AttentionSteps steps(heads[query], keys.rows, read_values,
                       scale == 0 ? std::nullopt : std::optional(scale));
  const float limit = definition.number("softcap", 0);
  steps.cap(limit);

  std::optional<Term> mask;
  if (Value* given = node.optional_input(bias)) {
    mask = expect_shape({node, given}, "attention_bias",
                        {any_size, any_size, any_size, steps.key_count()});
    steps.add(steps.operand(*mask));

    // Without a cap, ONNX Runtime takes the lowest float to hide a key too.
    if (limit <= 0) {
      mask = (*mask <= std::numeric_limits<float>::lowest()).then(Function::logical_not);
    }
  }

  const KeyRange range = range_within_lengths(starts, lengths, steps);
  hide_other_keys(steps, range);

  // Without sinks of its own, a smooth softmax has one of zero.
  const bool is_smooth = definition.integer("smooth_softmax", 0) == 1;
  if (Value* given = node.optional_input(sinks)) {
    steps.set_sinks(expect_shape({node, given}, "head_sink", {size_along(heads[query], 1)}));
  } else if (is_smooth) {
    steps.set_sinks(repeat_to(heads[query].like(0), {1}));
  }

  const Term result = zero_without_key(sees_a_key(mask, range, steps.key_count()), steps.result());
  node.set_outputs({merge_heads(result), keys.present, values.present});
}

}  // namespace

void register_group_query_attention(Registrar& registrar) {
  registrar.in_domain(microsoft_domain)
      .add_expansion("GroupQueryAttention", 1, &expand_group_query_attention);
}

}  // namespace headrace
