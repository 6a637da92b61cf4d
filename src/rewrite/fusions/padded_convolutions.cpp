#include <cmath>

#include "ops/neural/convolution.h"
#include "ops/tensor/pad.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// A convolution may skip its padding, where an infinite weight would have given NaN.
bool is_finite(const Value& weights) {
  const Tensor& elements = weights.facts.elements;
  return weights.is_constant() && elements.dtype() == DataType::float32 &&
         std::ranges::all_of(
             std::span(static_cast<const float*>(elements.data()), elements.element_count()),
             [](float weight) { return std::isfinite(weight); });
}

}  // namespace

void absorb_padding(Graph& graph, Node& node) {
  const auto* convolution = node.as<Convolution>();
  const Node* pad = convolution == nullptr ? nullptr : node.inputs[0]->producer;
  const auto zeros = pad == nullptr ? std::nullopt : added_zeros(*pad);
  if (!zeros || !is_finite(*node.inputs[Convolution::weights_input])) {
    return;
  }

  if (const std::optional padded = convolution->geometry().with_more_padding(*zeros)) {
    std::vector<Value*> inputs = node.inputs;
    inputs[0] = pad->inputs[0];

    const Origin* main_origin = node.main_origin;
    graph.redefine(node, graph.intern(convolution->with_geometry(*padded)), std::move(inputs));
    node.main_origin = main_origin;
  }
}

}  // namespace headrace
