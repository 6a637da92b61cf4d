#include "ops/registrar.h"
#include "ops/shape/axes.h"

// Gated linear units: an activation of the first input, times the second.

namespace headrace {
namespace {

void multiply_by_gate(Expansion& node, Value* gate) {
  const Term first(node, node.input(0));
  Term linear(node, node.input(1));

  // The two may not broadcast.
  if (const std::optional<Dims>& shape = first.facts().shape;
      shape && shape != linear.facts().shape) {
    std::vector<AxisSize> sizes;
    while (sizes.size() < shape->size()) {
      sizes.emplace_back(size_along(first, std::ssize(sizes)));
    }
    linear = expect_shape(linear, "B", sizes);
  }
  node.set_output(Term(node, gate) * linear);
}

void expand_swiglu(Expansion& node) {
  const float alpha = node.definition().number("alpha", 1);
  multiply_by_gate(node, node.apply("Swish", {node.input(0)}, {{"alpha", alpha}}));
}

void expand_geglu(Expansion& node) {
  const std::string form = node.definition().find<std::string>("approximate").value_or("none");
  multiply_by_gate(node, node.apply("Gelu", {node.input(0)}, {{"approximate", form}}));
}

}  // namespace

void register_gated(Registrar& registrar) {
  registrar.add_expansion("GeGLU", 29, &expand_geglu);
  registrar.add_expansion("SwiGLU", 28, &expand_swiglu);
}

}  // namespace headrace
