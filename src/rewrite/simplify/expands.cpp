#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

// Broadcasting is associative, so the Expand may come before or after the function.
void sink_expand(Graph& graph, Node& node) {
  if (node.as<Pointwise>() == nullptr) {
    return;
  }

  const Node* expand = nullptr;
  std::vector<Value*> inputs = node.inputs;

  for (Value*& input : inputs) {
    const Node* producer = produced_by(input, "Expand");
    if (producer != nullptr && (expand == nullptr || producer->inputs[1] == expand->inputs[1])) {
      expand = producer;
      input = producer->inputs[0];
    } else if (!input->facts.shape || product(*input->facts.shape) != 1) {
      return;
    }
  }

  if (expand != nullptr) {
    Value* small = graph.insert(&node, node.op, std::move(inputs), node.origins).output();
    graph.redefine(node, expand->op, {small, expand->inputs[1]});
  }
}

}  // namespace headrace
