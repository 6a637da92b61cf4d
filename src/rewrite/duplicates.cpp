#include "rewrite/rewrites.h"

namespace headrace {

const std::vector<Value*>& DuplicateMerger::merge(Node& node) {
  if (node.op->operation->has_effect()) {
    return node.outputs;
  }

  Node& first =
      *seen_.try_emplace({node.op, node.inputs, node.outputs.size()}, &node).first->second;
  if (&first != &node) {
    first.add_origins(node);
  }
  return first.outputs;
}

}  // namespace headrace
