#include "ops/contrib/fused_activations.h"

#include <algorithm>
#include <array>

#include "ops/contrib/forwarding.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"

// What ONNX Runtime's optimizer makes of a product and its activation. They are taken apart again,
// and become Headrace's own epilogues.

namespace headrace {
namespace {

struct FusedActivation {
  std::string_view type;

  /// Its attributes, in the order in which FusedConv lists their values.
  std::array<std::string_view, 2> parameters{};
};

constexpr std::array<FusedActivation, 14> fused_activations = {{
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
}};

/// `value_of(position, name)` gives each of the activation's parameters, if the node has it.
template <class ValueOf>
Term activated(const Term& sums, const ValueOf& value_of) {
  Expansion& node = sums.node();
  const std::string type = node.definition().find<std::string>("activation").value_or("");
  if (type.empty()) {
    return sums;
  }

  const auto* found = std::ranges::find(fused_activations, type, &FusedActivation::type);
  if (found == fused_activations.end()) {
    fail<UnsupportedError>("the activation '{}' is not supported", type);
  }

  Attributes attributes;
  for (std::size_t position = 0; position < found->parameters.size(); ++position) {
    const std::string_view name = found->parameters[position];
    if (const std::optional<float> value = name.empty() ? std::nullopt : value_of(position, name)) {
      attributes.emplace(name, *value);
    }
  }

  // Clip's bounds were attributes up to opset 10.
  const int opset = type == "Clip" ? 10 : newest_opset;
  return {
      node,
      node.apply({.type = found->type, .opset = opset, .attributes = attributes}, {sums}).front()};
}

void expand_fused_convolution(Expansion& node) {
  node.set_output(fused_convolution({node, node.input(1)}));
}

void expand_fused_gemm(Expansion& node) {
  const auto value_of = [&](std::size_t /*position*/, std::string_view name) {
    return node.definition().find<float>(fmt::format("activation_{}", name));
  };
  node.set_output(activated(forward_to("Gemm", 13, node, node.inputs()), value_of));
}

void expand_quick_gelu(Expansion& node) {
  const Term input(node, node.input(0));
  node.set_output(input *
                  input.scaled(node.definition().number("alpha", 1.702F)).then(Function::sigmoid));
}

}  // namespace

Term fused_convolution(const Term& weights) {
  Expansion& node = weights.node();
  const auto values = node.definition()
                          .find<std::vector<float>>("activation_params")
                          .value_or(std::vector<float>());
  const auto value_of = [&](std::size_t position, std::string_view name) -> std::optional<float> {
    if (position >= values.size()) {
      fail<ModelError>("activation_params lacks the activation's {}", name);
    }
    return values[position];
  };

  // The fourth input is added before the activation.
  const Term sums = forward_to("Conv", 11, node, {node.input(0), weights, node.optional_input(2)});
  return activated(sums.plus_optional(node.optional_input(3)), value_of);
}

void register_fused_activations(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("FusedConv", 1, &expand_fused_convolution);
  microsoft.add_expansion("FusedGemm", 1, &expand_fused_gemm);
  microsoft.add_expansion("QuickGelu", 1, &expand_quick_gelu);
}

}  // namespace headrace
