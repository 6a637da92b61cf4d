#include "ops/math/gemm.h"
#include "ops/shape/reshaping.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

void transpose_without_reshaping(Graph& graph, Node& node, const Target& target) {
  const Node* transpose = node.as<Reshaping>() == nullptr ? nullptr : node.inputs[0]->producer;
  if (transpose == nullptr || !node.output()->facts.shape || !transpose->output()->facts.shape ||
      !transposes_matrices(*transpose) || producer_as<Reshaping>(transpose->inputs[0]) == nullptr) {
    return;
  }

  Value* source = transpose->inputs[0]->producer->inputs[0];
  const Dims& stack = transpose->inputs[0]->facts.shape.value_or(Dims());
  Dims shape = source->facts.shape.value_or(Dims());
  if (shape.size() < 2 || stack.size() < 2 ||
      !std::equal(stack.end() - 2, stack.end(), shape.end() - 2)) {
    return;
  }

  std::swap(shape[shape.size() - 2], shape.back());
  if (shape == *node.output()->facts.shape) {
    Replacement view(graph, node, target);
    view.finish(transposed_matrices(view.term(source)));
  }
}

}  // namespace headrace
