#include <limits>

#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/transformer/cache.h"
#include "ops/transformer/heads.h"

// ONNX Runtime's MultiHeadAttention and DecoderMaskedMultiHeadAttention, and its Attention and
// QAttention, which have the projection inside.

namespace headrace {
namespace {

/// A vector begins with the end of each sample's keys. One of twice the batch size goes on with
/// their starts. One of `3 * batch + 2` goes on with offsets, which only a kernel for packed rows
/// needs.
Term visibility_by_bounds(const AttentionSteps& steps, const Term& mask) {
  const Term& batch = steps.batch();
  const Term size = size_along(mask, 0);
  const Term has_starts = size.then(Function::equal, batch * 2);
  const Term is_long =
      has_starts.then(Function::logical_or, size.then(Function::equal, batch * 3 + 2));
  const Term bounds = expect_shape(mask, "the lengths", {select(is_long, size, batch)});

  const Term first = select(has_starts, batch, batch.like(0));
  const Term ends = steps.per_sample(slice_axis(bounds, 0, 0, batch));
  const Term starts =
      steps.per_sample(slice_axis(bounds, 0, first, first + batch) * has_starts.to(mask.dtype()));

  const Term keys = steps.key_positions();
  return (starts <= keys).then(Function::logical_and, keys < ends);
}

/// Whether each query may see each key. The mask is of bounds, or has a 0 for each hidden key.
Term visibility(const AttentionSteps& steps, const Term& mask) {
  const std::size_t rank = rank_of(mask, "the mask");
  if (rank == 1) {
    return visibility_by_bounds(steps, mask);
  }
  if (rank != 2 && rank != 3) {
    fail<UnsupportedError>("a mask with {} axes is not supported", rank);
  }

  const Term is_visible = mask.like(0) < mask;
  return steps.operand(insert_axes(is_visible, rank == 2 ? Integers{1, 2} : Integers{1}));
}

/// `past_length` may be null, and so may the mask and the bias.
void attend(const Term& query, const Term& key, const Term& value, Value* past_length, Value* mask,
            Value* bias) {
  Expansion& node = query.node();
  const Definition& definition = node.definition();
  const float scale = definition.number("scale", 0);
  AttentionSteps steps(query, key, value, scale == 0 ? std::nullopt : std::optional(scale));

  const float filter = definition.number("mask_filter_value", -10000);
  if (mask != nullptr) {
    steps.add(select(visibility(steps, {node, mask}), query.like(0), query.like(filter)));
  }
  if (definition.flag("unidirectional")) {
    // A single query sees every key, whether or not they came as a past.
    const Term count = steps.query_count();
    const Term offset =
        select(count <= 1, steps.key_count(), count.like(0)).plus_optional(past_length);
    steps.keep(steps.key_positions() <= steps.query_positions() + offset,
               std::numeric_limits<float>::lowest());
  }

  // It comes last, as in ONNX Runtime, which matters to a query whose keys it all hides.
  if (bias != nullptr) {
    steps.add(steps.operand({node, bias}));
  }
  node.set_output(merge_heads(steps.result()));
  if (node.has_output(3)) {
    node.set_output(steps.scores(), 3);
  }
}

Term as_length(const Term& number) {
  return reshaped(number, {1}).to(DataType::int64);
}

/// `past_length` is the file's own value. The past is a buffer that has room for the new rows.
Cache append_after(Value* past_length, Value* past, const Term& added) {
  const Term length = as_length({added.node(), past_length});
  return append_to_cache(past, added, repeat_to(length, {size_along(added, 0)}),
                         {past_length, size_along(added, 2)});
}

/// A beam search leaves the cache in place. `indirection` [samples, beams, positions] says which of
/// its sample's beams holds each old row of a beam. `beam_width` may be null.
Term follow_beams(const Term& rows, const Term& past_length, const Term& indirection,
                  Value* beam_width) {
  const Term batch = size_along(rows, 0);
  const Term heads = size_along(rows, 1);
  const Term length = size_along(rows, 2);
  const Term table = expect_shape(indirection, "cache_indirection", {any_size, any_size, any_size});
  const Term beams = expect_shape(slice_axis(merge_axes(table, 0), 1, 0, length),
                                  "cache_indirection, up to the new key", {batch, length})
                         .to(DataType::int64);
  const Term width =
      beam_width == nullptr ? size_along(table, 1) : as_length({rows.node(), beam_width});

  // A beam that does not exist becomes a row that does not, which the Gather refuses.
  const Term own = insert_axes(count_to(batch), {1});
  const Term exists = (beams.like(0) <= beams).then(Function::logical_and, beams < width);
  const Term holders = select(exists, own / width * width + beams, batch);

  const Term positions = count_to(length);
  const Term sources = select(positions < past_length, holders, own);
  const Term indices =
      (insert_axes(sources, {1}) * heads + insert_axes(count_to(heads), {1})) * length + positions;
  return take_along(merge_axes(merge_axes(rows, 0), 0), 0, indices);
}

/// The optional inputs of an operator that is given its queries, keys and values.
struct AttentionInputs {
  Value* projection_bias = nullptr;
  Value* mask = nullptr;
  Value* score_bias = nullptr;
  Value* past_keys = nullptr;
  Value* past_values = nullptr;
  Value* past_length = nullptr;
  Value* indirection = nullptr;
  Value* beam_width = nullptr;
};

void attend_separate(Expansion& node, const AttentionInputs& inputs) {
  if (node.optional_input(1) == nullptr || node.optional_input(2) == nullptr) {
    fail<UnsupportedError>("packed queries, keys and values are not supported");
  }

  const auto heads = node.definition().required<std::int64_t>("num_heads");
  const Term width = size_along({node, node.input(0)}, -1);

  const auto project = [&](std::int64_t index) {
    Term term(node, node.input(index));
    if (index > 0 && term.facts().shape && term.facts().shape->size() == 4) {
      // These were projected in an earlier call, bias and all.
      return expect_shape(term, "keys and values", {any_size, heads, any_size, any_size});
    }

    if (Value* bias = inputs.projection_bias) {
      const Term first = width * index;
      term = term + slice_axis({node, bias}, 0, first, first + size_along(term, -1));
    }
    return split_heads(term, heads);
  };

  Value* past_length = nullptr;
  const auto with_past = [&](const Term& added, Value* past) -> Cache {
    if (past == nullptr) {
      return {added, added};
    }
    if (inputs.past_length == nullptr) {
      past_length = size_along({node, past}, 2);
      return extend_cache(past, added);
    }

    past_length = as_length({node, inputs.past_length});
    Cache cache = append_after(inputs.past_length, past, added);
    if (inputs.indirection != nullptr) {
      cache.rows = follow_beams(cache.rows, {node, past_length}, {node, inputs.indirection},
                                inputs.beam_width);
    }
    return cache;
  };

  if ((inputs.past_keys == nullptr) != (inputs.past_values == nullptr)) {
    fail<ModelError>("it needs both past_key and past_value, or neither");
  }
  if (inputs.past_keys != nullptr && inputs.indirection != nullptr &&
      inputs.past_length == nullptr) {
    fail<ModelError>("cache_indirection needs past_sequence_length");
  }

  const Cache keys = with_past(project(1), inputs.past_keys);
  const Cache values = with_past(project(2), inputs.past_values);
  node.set_outputs({keys.present, keys.present, values.present, keys.present});
  attend(project(0), keys.rows, values.rows, past_length, inputs.mask, inputs.score_bias);
}

void expand_multi_head_attention(Expansion& node) {
  attend_separate(node, {.projection_bias = node.optional_input(3),
                         .mask = node.optional_input(4),
                         .score_bias = node.optional_input(5),
                         .past_keys = node.optional_exact_input(6),
                         .past_values = node.optional_exact_input(7),
                         .past_length = node.optional_input(8),
                         .indirection = node.optional_input(9)});
}

/// ONNX Runtime has it for a single query, which sees every key.
void expand_decoder_attention(Expansion& node) {
  // The node's outputs say the same.
  node.definition().ignore({"output_qk"});
  const bool shares_buffer = node.definition().flag("past_present_share_buffer");

  attend_separate(
      node, {.projection_bias = node.optional_input(10),
             .mask = node.optional_input(3),
             .score_bias = node.optional_input(4),
             .past_keys = node.optional_exact_input(5),
             .past_values = node.optional_exact_input(6),
             .past_length =
                 shares_buffer && node.optional_exact_input(5) != nullptr ? node.input(7) : nullptr,
             .indirection = node.optional_input(9),
             .beam_width = node.optional_input(8)});
}

/// `projected` holds the queries, the keys and the values side by side. The others may be null.
/// With `buffer_length`, the past is a buffer of which so many rows are filled.
void attend_projected(const Term& projected, Value* mask, Value* given_past, Value* bias,
                      Value* buffer_length) {
  Expansion& node = projected.node();
  refuse_flags(node, {"do_rotary"});

  const auto heads = node.definition().required<std::int64_t>("num_heads");
  const std::optional<Integers> widths = node.definition().integers("qkv_hidden_sizes");
  if (widths && widths->size() != 3) {
    fail<ModelError>("qkv_hidden_sizes must hold three sizes");
  }

  std::vector<Term> parts;
  Term first = size_list(node, {0});
  for (std::size_t index = 0; index < 3; ++index) {
    const Term width = widths ? size_list(node, {(*widths)[index]}) : size_along(projected, -1) / 3;
    parts.push_back(split_heads(slice_axis(projected, -1, first, first + width), heads));
    first = first + width;
  }

  // The past and the present hold keys and values along their first axis.
  const auto stacked = [&] {
    return join_along(0, {insert_axes(parts[1], {0}), insert_axes(parts[2], {0})});
  };
  Value* past_length = nullptr;

  if (given_past != nullptr && buffer_length != nullptr) {
    const Term batch = size_along(projected, 0);
    const Term past =
        expect_shape({node, given_past}, "the past", {2, batch, heads, any_size, any_size});
    const Cache cache = append_after(buffer_length, merge_axes(past, 0), merge_axes(stacked(), 0));
    past_length = as_length({node, buffer_length});
    parts[1] = slice_axis(cache.rows, 0, 0, batch);
    parts[2] = slice_axis(cache.rows, 0, batch, batch * 2);
    node.set_outputs({cache.present, split_axis(cache.present, 0, 2)});
  } else if (given_past != nullptr) {
    const Term past(node, given_past);
    const Term present = join_along(3, {past, stacked().to(past.dtype())});
    past_length = size_along(past, 3);
    for (const std::int64_t index : {0, 1}) {
      parts[1 + index] =
          merge_axes(slice_axis(present.to(projected.dtype()), 0, index, index + 1), 0);
    }
    node.set_outputs({present, present});
  } else if (node.has_output(1)) {
    node.set_output(stacked(), 1);
  }

  attend(parts[0], parts[1], parts[2], past_length, mask, bias);
}

void expand_projected_attention(Expansion& node) {
  // It only applies with do_rotary.
  node.definition().ignore({"rotary_embedding_dim"});

  const Term product(node, node.apply("MatMul", {node.input(0), node.input(1)}));
  attend_projected(product.plus_optional(node.optional_input(2)), node.optional_input(3),
                   node.optional_exact_input(4), node.optional_input(5),
                   node.definition().flag("past_present_share_buffer") ? node.input(6) : nullptr);
}

/// Only the projection is quantized.
void expand_quantized_attention(Expansion& node) {
  refuse_flags(node, {"past_present_share_buffer"});

  const Term sums(node,
                  node.apply("MatMulInteger", {node.input(0), node.input(1), node.optional_input(6),
                                               node.optional_input(7)}));
  const Term scales =
      expect_shape(repeat_to({node, node.input(3)}, {1}), "input_scale", {1}) * node.input(4);
  attend_projected(sums.to(DataType::float32) * scales + node.input(2), node.optional_input(5),
                   node.optional_input(8), nullptr, nullptr);
}

}  // namespace

void register_multi_head_attention(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("Attention", 1, &expand_projected_attention);
  microsoft.add_expansion("DecoderMaskedMultiHeadAttention", 1, &expand_decoder_attention);
  microsoft.add_expansion("MultiHeadAttention", 1, &expand_multi_head_attention);
  microsoft.add_expansion("QAttention", 1, &expand_quantized_attention);
}

}  // namespace headrace
