#include <numeric>

#include "ops/math/gemm.h"
#include "ops/microsoft.h"
#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// Operators that ONNX Runtime's optimizer writes for a few standard ones in a row. They are taken
// apart again, and Headrace's own rewrites join the parts.

namespace headrace {
namespace {

NormalizeParameters over_last_axis(const Expansion& node, bool centered) {
  return {.epsilon = node.definition().number("epsilon", 1e-12F), .centered = centered};
}

template <bool centered>
void expand_skip_normalization(Expansion& node) {
  const NormalizeParameters parameters = over_last_axis(node, centered);
  const Term sum = Term(node, node.input(0)).plus_optional(node.optional_input(centered ? 4 : 3)) +
                   node.input(1);

  const Term scaled = normalized(sum, parameters) * node.input(2);
  node.set_outputs(
      {scaled.plus_optional(centered ? node.optional_input(3) : nullptr), sum, sum, sum});

  if (node.has_output(1)) {
    const Statistics found = statistics_of(sum, parameters);
    node.set_output_as(DataType::float32, found.mean, 1);
    if (node.has_output(2)) {
      node.set_output_as(DataType::float32, found.inverse_deviation, 2);
    }
  }
}

void expand_embedding(Expansion& node) {
  // It only tells ONNX Runtime's shape inference whether the lengths are an output.
  node.definition().ignore({"mask_index_type"});

  const Term tokens = expect_shape({node, node.input(0)}, "input_ids", {any_size, any_size});
  const auto look_up = [&](std::size_t table, Value* indices) {
    return take_along({node, node.input(table)}, 0, indices);
  };

  Value* positions = node.optional_input(8);
  Term sum = look_up(2, tokens) +
             look_up(3, positions != nullptr ? positions : count_to(size_along(tokens, 1)));
  if (Value* segments = node.optional_input(1)) {
    sum = sum + look_up(4, segments);
  }

  Term lengths = repeat_to(tokens.like(0), {size_along(tokens, 0)});
  if (Value* mask = node.optional_input(7)) {
    const Term ones = Term(node, mask).then(Function::equal, 1).to(tokens.dtype());
    lengths = {
        node, node.apply("ReduceSum", {ones, node.integers({1})}, {{"keepdims", std::int64_t{0}}})};
  }

  const Term result = normalized(sum, over_last_axis(node, /*centered=*/true));
  node.set_outputs({result * node.input(5) + node.input(6), lengths, sum});
}

Expander expand_gelu(Function function) {
  return [function](Expansion& node) {
    node.set_output(Term(node, node.input(0)).plus_optional(node.optional_input(1)).then(function));
  };
}

/// `transBatch` says that the rows are along the first axis, and `trans` swaps rows and columns.
Term matrices(Expansion& node, std::size_t index, std::string_view name) {
  const Term term(node, node.input(index));
  const bool swaps = node.definition().flag(fmt::format("trans{}", name));
  const bool has_rows_first = node.definition().flag(fmt::format("transBatch{}", name));
  if (!has_rows_first) {
    return swaps ? transposed_matrices(term) : term;
  }
  if (!term.facts().shape) {
    fail<UnsupportedError>("transposing {} is not supported, since its rank is not known", name);
  }

  Integers order(term.facts().shape->size());
  if (order.size() < 2) {
    return term;
  }

  std::ranges::iota(order, 0);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swaps) {
    std::swap(order[order.size() - 2], order.back());
  }
  return permute_axes(term, order);
}

void expand_fused_matmul(Expansion& node) {
  const Term product(node, node.apply("MatMul", {matrices(node, 0, "A"), matrices(node, 1, "B")}));
  node.set_output(product.scaled(node.definition().number("alpha", 1)));
}

}  // namespace

void register_fused_layers(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("BiasGelu", 1, expand_gelu(Function::gelu));
  microsoft.add_expansion("EmbedLayerNormalization", 1, &expand_embedding);
  microsoft.add_expansion("FastGelu", 1, expand_gelu(Function::gelu_tanh));
  microsoft.add_expansion("FusedMatMul", 1, &expand_fused_matmul);
  microsoft.add_expansion("Gelu", 1, expand_gelu(Function::gelu));
  microsoft.add_expansion("SkipLayerNormalization", 1, &expand_skip_normalization<true>);
  microsoft.add_expansion("SkipSimplifiedLayerNormalization", 1, &expand_skip_normalization<false>);
  microsoft.add_expansion("TransposeMatMul", 1, &expand_fused_matmul);
}

}  // namespace headrace
