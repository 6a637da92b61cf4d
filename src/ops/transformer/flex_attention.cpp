#include "base/data_types.h"
#include "graph/source.h"
#include "ops/registrar.h"
#include "ops/transformer/heads.h"

// The modifiers are inlined. So where they are pointwise, `fuse_attention` makes one kernel of all.

namespace headrace {
namespace {

/// The modifiers see all the query heads along one axis. This spelling costs no copy once fused.
Term with_query_heads(const Term& term, const Term& query) {
  const Term heads = size_along(term, 1);
  const Term wanted = size_along(query, 1);
  if (static_cast<Value*>(heads) == wanted) {
    return term;
  }

  const Term group = size_along(split_axis(query, 1, heads), 2);
  return merge_axes(repeat_to(insert_axes(term, {2}), {1, 1, group, 1, 1}), 1);
}

Term modified(const Term& term, std::string_view name, const std::vector<AxisSize>& shape) {
  Expansion& node = term.node();
  const Definition& definition = node.definition();
  if (definition.subgraphs == nullptr ||
      !std::ranges::contains(*definition.subgraphs, name, &GraphSource::name)) {
    return term;
  }

  const std::vector<Value*> results =
      node.scope().file().inline_subgraph(definition.subgraph(name), {term});
  if (results.size() != 1 || !results[0]->facts.is_array() ||
      results[0]->facts.dtype != term.dtype()) {
    fail<ModelError>("its {} must give one tensor of {}", name, term.dtype());
  }

  const Term result(node, results[0]);
  return result.facts().shape == term.facts().shape ? result : expect_shape(result, name, shape);
}

void expand_flex_attention(Expansion& node) {
  const Definition& definition = node.definition();
  const Term query =
      expect_shape({node, node.input(0)}, "Q", {any_size, any_size, any_size, any_size});
  const Term batch = size_along(query, 0);
  const Term size = size_along(query, 3);
  const Term key = expect_shape({node, node.input(1)}, "K", {batch, any_size, any_size, size});
  const Term value = expect_shape({node, node.input(2)}, "V",
                                  {batch, size_along(key, 1), size_along(key, 2), any_size});

  const DataType precision = data_type_from_onnx(
      definition.integer("softmax_precision", static_cast<std::int64_t>(query.dtype())));
  if (!is_floating(precision)) {
    fail<ModelError>("softmax_precision must be a float type, but is {}", precision);
  }

  const Term keys = permute_axes(with_query_heads(key, query), {0, 1, 3, 2});
  const Term scores = Term(node, node.apply("MatMul", {query, keys})) *
                      score_scale(query, definition.find<float>("scale"));

  const std::vector<AxisSize> shape = {batch, size_along(query, 1), size_along(query, 2),
                                       size_along(key, 2)};
  const Term softmax(node,
                     node.apply("Softmax", {modified(scores.to(precision), "score_mod", shape)}));
  const Term weights = modified(softmax, "prob_mod", shape).to(value.dtype());
  node.set_output(node.apply("MatMul", {weights, with_query_heads(value, query)}));
}

}  // namespace

void register_flex_attention(Registrar& registrar) {
  registrar.in_domain("ai.onnx.preview").add_expansion("FlexAttention", 1, &expand_flex_attention);
}

}  // namespace headrace
