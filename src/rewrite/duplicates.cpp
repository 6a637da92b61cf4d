#include "rewrite/rewrites.h"

namespace headrace {

bool DuplicateMerger::merge(Graph& graph, Node& node) {
  if (node.op->operation->has_effect()) {
    return false;
  }

  const auto [first, is_new] =
      seen_.try_emplace({node.op, node.inputs, node.outputs.size()}, &node);
  if (is_new) {
    return false;
  }

  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    graph.replace_uses(node.outputs[index], first->second->outputs[index]);
  }
  first->second->add_origins(node);
  return true;
}

}  // namespace headrace
