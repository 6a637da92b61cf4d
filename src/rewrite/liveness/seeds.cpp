#include "rewrite/liveness/seeds.h"

#include "ops/math/matmul.h"
#include "ops/neural/attention.h"
#include "ops/shape/sizes.h"
#include "rewrite/liveness/picks.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

bool picks_tokens(const Node& node, const AxisPart& tokens) {
  if (is_standard(node, "GatherND") || is_standard(node, "GatherElements")) {
    return !node.findings.axis_links.empty() && !trace_forward(node, 0, tokens);
  }
  return picked_axis(node) == tokens.axis &&
         (is_standard(node, "Gather") || picks_few(node, tokens.axis));
}

/// For [samples, n, tokens] times [samples, tokens, m], of which that input has the rows.
bool weighs_tokens(const Node& node, std::size_t input, const AxisPart& tokens) {
  return node.as<MatMul>() != nullptr && input < 2 && tokens.axis == 2 - input &&
         node.inputs[0]->facts.shape->size() == 3 && node.inputs[1]->facts.shape->size() == 3;
}

Term is_not_zero(const Term& term) {
  return term.dtype() == DataType::boolean
             ? term
             : term.then(Function::equal, 0).then(Function::logical_not);
}

Term boolean(Insertion& added, bool value) {
  return added.constant(make_scalar(DataType::boolean, value ? 1 : 0));
}

Term seeds_of_masking(Insertion& added, const TokenReader& reader, const Masking& masking) {
  const Term mask = added.term(masking.mask);
  const Term kept = masking.is_inverted ? mask.then(Function::logical_not) : is_not_zero(mask);

  const Value* rows = reader.node->inputs[reader.input];
  const std::int64_t rank = std::ssize(*rows->facts.shape);
  const auto axis = static_cast<std::int64_t>(reader.rows.part.axis);
  if (axis == 0) {
    return with_shape(kept, added.sizes(sizes_of_rows(rows, reader.rows.part)));
  }

  const bool has_samples = std::ssize(*kept.facts().shape) == rank;
  const Term samples = has_samples ? size_along(kept, 0) : added.sizes(Dims{1});
  return reshaped(kept.node(), kept, {samples, size_along(kept, axis - rank)});
}

/// Lets the node pick from the rows' numbers, so that it needs no rule of its own here.
Term seeds_of_picking(Insertion& added, const TokenReader& reader) {
  const Node& node = *reader.node;
  const Dims& full = *node.inputs[0]->facts.shape;
  const Dims sizes = sizes_of_rows(node.inputs[0], reader.rows.part);

  Dims shape;
  shape.resize(full.size(), 1);
  shape[0] = full[0];
  shape[reader.rows.part.axis] = full[reader.rows.part.axis];

  // The node may index any axis that it does not just pass on.
  Dims indexed = full;
  for (const AxisLink& link : node.findings.axis_links) {
    if (link.input == 0 && !is_standard(node, "GatherElements")) {
      indexed[link.input_axis] = shape[link.input_axis];
    }
  }

  const Term count = added.sizes(Dims{product(sizes)});
  std::vector<Value*> inputs = node.inputs;
  inputs[0] =
      with_shape(count_to(count), added.sizes(shape)).apply("Expand", {added.sizes(indexed)});

  const Term picked = added.apply(node.op, std::move(inputs));
  const Term numbers = picked.apply("Flatten", {}, {{"axis", std::int64_t{0}}});
  const Term marks = boolean(added, true).apply("Expand", {numbers.apply("Shape")});
  const Term flags = no_tokens(added, {1, product(sizes)})
                         .apply("ScatterElements", {numbers, marks}, {{"axis", std::int64_t{1}}});
  return with_shape(flags, added.sizes(sizes));
}

}  // namespace

std::optional<TokenReader> find_token_reader(const Node& node, std::size_t input,
                                             const Sequences& sequences, const Maskings& maskings) {
  const Value* value = node.inputs[input];
  const std::optional<Demand> rows = sequences.rows_of(value);
  if (!rows || sequences.is_early(value) || !has_ranks(node) || !sequences.has_early_sizes(value)) {
    return std::nullopt;
  }

  const auto reader = [&](TokenReader::Kind kind, bool is_one) {
    return is_one ? std::optional(TokenReader{kind, &node, input, *rows}) : std::nullopt;
  };
  const auto is_early = [&](const Value* other) { return sequences.is_early(other); };

  if (const auto masking = maskings.find(&node); masking != maskings.end()) {
    const std::optional<Demand> result = sequences.rows_of(node.output());
    return reader(TokenReader::Kind::masking,
                  masking->second.input == input && result &&
                      result->part.axis == rows->part.axis &&
                      value->facts.shape->size() == node.output()->facts.shape->size());
  }
  if (const auto* attention = node.as<FusedAttention>()) {
    return reader(TokenReader::Kind::attending,
                  attention->key_axis(node, input) && sequences.mask_of(node) != nullptr &&
                      sequences.sequence_of_keys(node) && !sequences.attends_to_itself(node));
  }
  if (weighs_tokens(node, input, rows->part)) {
    const Value* weights = node.inputs[1 - input];
    return reader(TokenReader::Kind::weighing, is_early(weights) && sequences.is_data(weights));
  }
  return reader(TokenReader::Kind::picking,
                input == 0 && picks_tokens(node, rows->part) &&
                    std::ranges::all_of(std::span(node.inputs).subspan(1), is_early));
}

Term seeds_of(Insertion& added, const TokenReader& reader, const Maskings& maskings) {
  if (reader.kind == TokenReader::Kind::masking) {
    return seeds_of_masking(added, reader, maskings.at(reader.node));
  }
  if (reader.kind == TokenReader::Kind::picking) {
    return seeds_of_picking(added, reader);
  }

  const std::int64_t other_axis = reader.input == 0 ? 2 : 1;
  return is_not_zero(added.term(reader.node->inputs[1 - reader.input]))
      .apply("ReduceMax", {added.sizes(Dims{other_axis})}, {{"keepdims", std::int64_t{0}}});
}

Term no_tokens(Insertion& added, const Dims& sizes) {
  return boolean(added, false).apply("Expand", {added.sizes(sizes)});
}

Term live_tokens(Insertion& added, const Term& seeds, const std::vector<Mask>& masks,
                 LiveTokensParameters parameters) {
  std::vector<Value*> inputs = {seeds};

  for (auto mask = masks.begin(); mask != masks.end(); ++mask) {
    if (std::find(masks.begin(), mask, *mask) == mask) {
      parameters.masks.push_back(mask->parameters);
      inputs.append_range(mask->operands);
    }
  }
  return added.apply(LiveTokens(std::move(parameters)), std::move(inputs));
}

}  // namespace headrace
