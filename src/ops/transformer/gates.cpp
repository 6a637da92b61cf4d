#include "ops/microsoft.h"
#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// ONNX Runtime's gates around the linear attention and the experts of hybrid models.

namespace headrace {
namespace {

void expand_linear_attention_gate(Expansion& node) {
  const Term projected(node, node.input(0));
  const auto per_head = [&](std::size_t input, std::string_view name) {
    return expect_shape({node, node.input(input)}, name, {size_along(projected, -1)});
  };

  node.set_output((projected + per_head(1, "dt_bias")).apply("Softplus") *
                  per_head(2, "decay_scale"));
  if (node.has_output(1)) {
    node.set_output(Term(node, node.input(3)).then(Function::sigmoid), 1);
  }
}

void expand_gated_norm(Expansion& node) {
  const Term input(node, node.input(0));
  const Term gain = expect_shape({node, node.input(1)}, "scale", {any_size});
  const Term gate = expect_shape({node, node.input(2)}, "gate", {sizes_of(node, input)});

  const Term parts = size_along(input, -1) / size_along(gain, 0);
  const Term heads =
      normalized(split_axis(input, -1, parts),
                 {.epsilon = node.definition().number("epsilon", 1e-5F), .centered = false});

  const bool is_plain = node.definition().choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  const Term opening = gate.then(Function::sigmoid);
  node.set_output(merge_axes(heads * gain, -2) * (is_plain ? opening : gate * opening));
}

void expand_gated_add(Expansion& node) {
  refuse_inputs(node, {{3, "gate_weight"}});

  const Term input(node, node.input(0));
  const Term gated = expect_shape({node, node.input(1)}, "Y", {sizes_of(node, input)});
  const Term gate = expect_shape({node, node.input(2)}, "gate", {sizes_of(node, input, 0, -1), 1});
  node.set_output(input + gated * gate);
}

}  // namespace

void register_gates(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("GatedAdd", 1, &expand_gated_add);
  microsoft.add_expansion("GatedRMSNorm", 1, &expand_gated_norm);
  microsoft.add_expansion("LinearAttentionGate", 1, &expand_linear_attention_gate);
}

}  // namespace headrace
