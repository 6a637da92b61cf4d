#include "rewrite/liveness/narrowing.h"

#include "ops/math/reduce.h"
#include "ops/shape/axes.h"
#include "ops/shape/reshaping.h"
#include "rewrite/liveness/axis_parts.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

/// Whether its second input has a size for each of its result's last axes.
bool lists_sizes(const Node& node) {
  return is_standard(node, "Expand") || is_expect_shape(node);
}

std::optional<Contents> listed_sizes(const Node& node) {
  const std::array<const Facts*, 1> list = {&node.inputs[1]->facts};
  return Inference(list, {}).contents(0);
}

bool reads_any_elements(const Node& node) {
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.op->operation->reads_elements(input)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool can_narrow(const Node& node) {
  const Operation& operation = *node.op->operation;
  const bool has_hints = std::ranges::any_of(
      node.origins, [](const Origin* origin) { return origin->slice_hints.axis.has_value(); });

  if (operation.has_effect() || operation.is_dynamic() || node.is_shadow() || has_hints ||
      !has_ranks(node) || !can_be_computed(*node.output()->facts.shape)) {
    return false;
  }
  if (lists_sizes(node)) {
    const std::optional<Contents> sizes = listed_sizes(node);
    return sizes && can_be_computed(*sizes);
  }

  // Another rule's operands may state the size of an axis that passes through, as Resize's do.
  return node.findings.is_view || node.as<Reduce>() != nullptr || !reads_any_elements(node);
}

std::vector<Value*> narrowed(Insertion& added, const Node& node, std::vector<Value*> inputs,
                             const Dims& shape) {
  if (node.as<Reshaping>() != nullptr) {
    return {with_shape(added.term(inputs[0]), added.sizes(shape))};
  }

  if (lists_sizes(node)) {
    Contents sizes = listed_sizes(node).value();
    const Dims& before = *node.output()->facts.shape;

    for (std::size_t index = 0, axis = shape.size() - sizes.size(); axis < shape.size();
         ++index, ++axis) {
      sizes[index] = shape[axis] == before[axis] ? sizes[index] : shape[axis];
    }
    inputs[1] = added.sizes(sizes);
  }

  std::vector<Value*> outputs =
      added.add_node(node.op, std::move(inputs), nullptr, node.outputs.size());
  if (Node* copy = outputs.front()->producer) {
    copy->main_origin = node.main_origin;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      outputs[index]->name = node.outputs[index]->name;
    }
  }
  return outputs;
}

Term repeated_along(Insertion& added, const Term& term, std::size_t axis, const Dim& size) {
  const Dims& shape = *term.facts().shape;
  if (shape[axis] == size) {
    return term;
  }

  Dims sizes;
  sizes.resize(shape.size(), 1);
  sizes[axis] = size;
  return term.apply("Expand", {added.sizes(sizes)});
}

}  // namespace headrace
