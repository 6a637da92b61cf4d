#include <map>
#include <tuple>

#include "ops/neural/convolution.h"
#include "ops/sequence/join.h"
#include "ops/shape/axes.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

using Siblings = std::vector<Node*>;

/// A convolution takes as long for one filter as for a vector of them. This is the widest vector.
constexpr std::int64_t filters_per_vector = 16;

/// More would waste too few lanes to pay for losing their epilogue.
constexpr std::int64_t most_narrow_filters = 2 * filters_per_vector - 1;

std::int64_t filters_of(const Node* convolution) {
  return convolution->inputs[1]->facts.elements.shape()[0];
}

/// Its weights must be its own, so that merging them takes no more memory.
bool is_narrow_convolution(const Node& node) {
  const auto* convolution = node.as<Convolution>();
  const auto is_fixed = [](const Value* input) { return input == nullptr || input->is_constant(); };
  return convolution != nullptr && convolution->groups() == 1 &&
         !convolution->geometry().is_transposed() && node.inputs[0]->facts.shape &&
         std::ranges::all_of(std::span(node.inputs).subspan(1), is_fixed) &&
         node.inputs[1]->is_used_only_by(node) && filters_of(&node) <= most_narrow_filters;
}

/// Those that differ in their filters alone, in the graph's order.
std::vector<Siblings> find_siblings(Graph& graph) {
  std::map<std::tuple<const Operator*, const Value*, std::string, std::size_t, bool, bool>,
           std::size_t>
      places;
  std::vector<Siblings> families;

  for (Node& node : graph.nodes()) {
    if (is_narrow_convolution(node)) {
      const Dims& weights = *node.inputs[1]->facts.shape;
      const auto [place, is_new] = places.try_emplace(
          {node.op, node.inputs[0], to_string(axes_of(weights, 1, weights.size())), node.stream,
           node.is_shadow(), node.inputs[Convolution::bias_input] == nullptr},
          families.size());

      (is_new ? families.emplace_back() : families[place->second]).push_back(&node);
    }
  }
  return families;
}

void merge(Graph& graph, const Siblings& siblings, const Target& target) {
  Node& first = *siblings.front();
  std::vector<Value*> inputs = first.inputs;

  for (std::size_t input = 1; input < inputs.size() && inputs[input] != nullptr; ++input) {
    std::vector<Tensor> parts;
    for (const Node* sibling : siblings) {
      parts.push_back(sibling->inputs[input]->facts.elements);
    }
    inputs[input] = graph.add_constant(concatenate(parts, 0));
  }

  Node& merged = graph.insert(&first, first.op, std::move(inputs), first.origins);
  Range channels;

  for (Node* sibling : siblings) {
    channels = {channels.end(), filters_of(sibling)};
    merged.add_origins(*sibling);
    Replacement view(graph, *sibling, target);
    view.finish(slice_axis(view.term(merged.output()), 1, channels.first, channels.end()));
  }
}

}  // namespace

void merge_narrow_convolutions(Graph& graph, const Target& target) {
  for (const Siblings& siblings : find_siblings(graph)) {
    std::int64_t filters = 0;
    std::int64_t vectors = 0;

    for (const Node* sibling : siblings) {
      filters += filters_of(sibling);
      vectors += divide_up(filters_of(sibling), filters_per_vector);
    }
    if (divide_up(filters, filters_per_vector) < vectors) {
      merge(graph, siblings, target);
    }
  }
}

}  // namespace headrace
