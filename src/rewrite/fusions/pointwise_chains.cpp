#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/formula.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// Whether `input` is sure to be broadcast into `result`, so that absorbing it would compute each
/// of its elements many times.
bool is_repeated(const Value* input, const Value* result) {
  if (!input->facts.shape || !result->facts.shape) {
    return false;
  }

  const auto is_not_one = [](const Dim& size) { return size != 1; };
  return std::ranges::count_if(*input->facts.shape, is_not_one) <
         std::ranges::count_if(*result->facts.shape, is_not_one);
}

bool absorb_one_producer(Graph& graph, Node& node) {
  for (const Value* input : node.inputs) {
    if (input->producer == nullptr || input->producer->as<Pointwise>() == nullptr ||
        !input->is_used_only_by(node) || is_repeated(input, node.output())) {
      continue;
    }

    Formula formula(node);
    formula.absorb_producer(input);
    if (std::optional<Formula::Compiled> joined = formula.compile()) {
      graph.redefine(node, graph.intern(Pointwise(joined->program)), std::move(joined->inputs));
      return true;
    }
  }
  return false;
}

}  // namespace

void fuse_pointwise(Graph& graph, Node& node) {
  // A value with two readers is absorbed too, once both have been.
  while (node.as<Pointwise>() != nullptr && absorb_one_producer(graph, node)) {
  }
}

}  // namespace headrace
