#include "ops/microsoft.h"
#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// ONNX Runtime's operators for models whose residual stream has several branches. The streams are
// [..., branches, features], or with `num_branches`, [..., branches * features].

namespace headrace {
namespace {

std::int64_t merged_branches(const Expansion& node) {
  return node.definition().integer("num_branches", 0);
}

Term streams_of(Expansion& node) {
  const Term given(node, node.input(0));
  return merged_branches(node) == 0 ? given : split_axis(given, -1, merged_branches(node));
}

void set_streams(const Term& streams) {
  Expansion& node = streams.node();
  node.set_output(merged_branches(node) == 0 ? streams : merge_axes(streams, -2));
}

/// Gates for each branch or for each of its features, with the rank of the streams.
Term gates_for(const Term& streams, Value* given) {
  Expansion& node = streams.node();
  Term gates(node, given);
  if (rank_of(gates, "the gates") < rank_of(streams, "the streams")) {
    gates = split_axis(gates, -1, size_along(streams, -2));
  }
  return expect_shape(repeat_to(gates, {sizes_of(node, streams)}), "the gates",
                      {sizes_of(node, streams)});
}

Term unit_norm(const Term& streams) {
  const float epsilon = streams.node().definition().number("epsilon", 1e-5F);
  return normalized(streams, {.epsilon = epsilon, .centered = false});
}

Term sum_along(const Term& term, std::int64_t axis, std::int64_t keeps_axis) {
  return term.apply("ReduceSum", {term.node().integers({axis})}, {{"keepdims", keeps_axis}});
}

void expand_branchwise_norm(Expansion& node) {
  const Term streams = streams_of(node);
  Term result = unit_norm(streams);

  // The scale is for all branches, or for each.
  if (Value* scale = node.optional_input(1)) {
    const Term rows = reshaped(node, scale, {-1, size_along(streams, -1)});
    result = expect_shape(result * rows, "the scaled streams", {sizes_of(node, streams)});
  }
  set_streams(result);
}

void expand_pre_mix(Expansion& node) {
  const Term streams = streams_of(node);
  node.set_output(sum_along(streams * gates_for(streams, node.input(1)), -2, 0)
                      .scaled(node.definition().number("reduction_scale", 1)));
}

void expand_post_mix(Expansion& node) {
  Term streams = streams_of(node);
  const Term branches = size_along(streams, -2);
  const Term added = expect_shape({node, node.input(1)}, "block_output",
                                  {sizes_of(node, streams, 0, -2), size_along(streams, -1)});

  if (Value* given = node.optional_input(3)) {
    const Term mix = expect_shape({node, given}, "stream_mix",
                                  {sizes_of(node, streams, 0, -2), branches, branches});
    streams = mix.apply("Einsum", {streams}, {{"equation", std::string("...ck,...ch->...kh")}});
  }
  set_streams(streams + gates_for(streams, node.input(2)) * insert_axes(added, {-2}));
}

/// Each branch takes as much of one value as its query agrees with its key.
void expand_engram_gate(Expansion& node) {
  const Term key =
      expect_shape({node, node.input(0)}, "key", {any_size, any_size, any_size, any_size});
  const Term width = size_along(key, 3);
  const Term query = expect_shape({node, node.input(1)}, "query", {sizes_of(node, key)});
  const Term value =
      expect_shape({node, node.input(2)}, "value", {sizes_of(node, key, 0, 2), width});

  const auto scaled_norm = [&](const Term& streams, std::size_t scale) {
    return unit_norm(streams) *
           expect_shape({node, node.input(scale)}, "a norm's scale", {size_along(key, 2), width});
  };
  const Term agreement = sum_along(scaled_norm(key, 3) * scaled_norm(query, 4), -1, 1) /
                         width.to(key.dtype()).then(Function::square_root);
  const Term root = agreement.then(Function::absolute).at_least(1e-6).then(Function::square_root);

  const Term gated =
      (agreement.then(Function::sign) * root).then(Function::sigmoid) * insert_axes(value, {2});
  node.set_output(gated);
  if (node.has_output(1)) {
    node.set_output(scaled_norm(gated, 5), 1);
  }
}

void expand_scaled_silu(Expansion& node) {
  const Term input(node, node.input(0));
  const float alpha = node.definition().number("alpha", 1);
  Value* scale = node.optional_input(1);

  const Term scaled = scale == nullptr ? input.scaled(alpha) : input * reshaped({node, scale}, {});
  node.set_output(scaled * scaled.then(Function::sigmoid));
}

}  // namespace

void register_hyper_connections(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("BranchwiseRMSNorm", 1, &expand_branchwise_norm);
  microsoft.add_expansion("EngramGate", 1, &expand_engram_gate);
  microsoft.add_expansion("HyperConnectionPostMix", 1, &expand_post_mix);
  microsoft.add_expansion("HyperConnectionPreMix", 1, &expand_pre_mix);
  microsoft.add_expansion("ScaledSiLU", 1, &expand_scaled_silu);
}

}  // namespace headrace
