#include <limits>

#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/transformer/cache.h"
#include "ops/transformer/heads.h"

// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which have the projection
// inside.

namespace headrace {
namespace {

std::size_t rank_of(const Term& term, std::string_view name) {
  if (!term.facts().shape) {
    fail<UnsupportedError>("the rank of {} decides its meaning, but is not known", name);
  }
  return term.facts().shape->size();
}

/// Whether each query may see each key. The mask is of lengths, or has a 0 for each hidden key.
Term visibility(const AttentionSteps& steps, const Term& mask) {
  const std::size_t rank = rank_of(mask, "the mask");
  if (rank == 1) {
    return steps.key_positions() < steps.per_sample(mask);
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
}

void expand_multi_head_attention(Expansion& node) {
  refuse_inputs(node, {{9, "cache_indirection"}});
  refuse_output(node, 3, "qk");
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

    if (Value* bias = node.optional_input(3)) {
      const Term first = width * index;
      term = term + slice_axis({node, bias}, 0, first, first + size_along(term, -1));
    }
    return split_heads(term, heads);
  };

  // With a length, the past is a buffer that has room for the new rows.
  Value* past_length = nullptr;
  const auto with_past = [&](const Term& added, std::size_t input) -> Cache {
    if (node.optional_exact_input(6) == nullptr) {
      return {added, added};
    }
    if (node.optional_input(8) == nullptr) {
      past_length = size_along({node, node.exact_input(6)}, 2);
      return extend_cache(node.exact_input(input), added);
    }

    const Term length = reshaped({node, node.input(8)}, {-1}).to(DataType::int64);
    past_length = length;
    return append_to_cache(node.exact_input(input), added,
                           repeat_to(length, {size_along(added, 0)}),
                           {node.input(8), size_along(added, 2)});
  };

  const Cache keys = with_past(project(1), 6);
  const Cache values = with_past(project(2), 7);
  node.set_outputs({keys.present, keys.present, values.present});
  attend(project(0), keys.rows, values.rows, past_length, node.optional_input(4),
         node.optional_input(5));
}

/// `projected` holds the queries, the keys and the values side by side. The others may be null.
void attend_projected(const Term& projected, Value* mask, Value* given_past, Value* bias) {
  Expansion& node = projected.node();
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});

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

  if (given_past != nullptr) {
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
  refuse_inputs(node, {{6, "past_sequence_length"}});

  // It only applies with do_rotary.
  node.definition().ignore({"rotary_embedding_dim"});

  const Term product(node, node.apply("MatMul", {node.input(0), node.input(1)}));
  attend_projected(product.plus_optional(node.optional_input(2)), node.optional_input(3),
                   node.optional_exact_input(4), node.optional_input(5));
}

/// Only the projection is quantized.
void expand_quantized_attention(Expansion& node) {
  const Term sums(node,
                  node.apply("MatMulInteger", {node.input(0), node.input(1), node.optional_input(6),
                                               node.optional_input(7)}));
  const Term scales =
      expect_shape(repeat_to({node, node.input(3)}, {1}), "input_scale", {1}) * node.input(4);
  attend_projected(sums.to(DataType::float32) * scales + node.input(2), node.optional_input(5),
                   node.optional_input(8), nullptr);
}

}  // namespace

void register_multi_head_attention(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("Attention", 1, &expand_projected_attention);
  microsoft.add_expansion("MultiHeadAttention", 1, &expand_multi_head_attention);
  microsoft.add_expansion("QAttention", 1, &expand_quantized_attention);
}

}  // namespace headrace
