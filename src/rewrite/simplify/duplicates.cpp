#include "rewrite/matching/rewrites.h"

namespace headrace {

const std::vector<Value*>& DuplicateMerger::merge(Node& node) {
  if (node.op->operation->has_effect()) {
    return node.outputs;
  }

  std::uint64_t hash = mix_hash(reinterpret_cast<std::uintptr_t>(node.op), node.outputs.size());
  for (const Value* input : node.inputs) {
    hash = mix_hash(hash, reinterpret_cast<std::uintptr_t>(input));
  }

  Node& first = *first_by_hash_.try_emplace(hash, &node).first->second;
  if (&first == &node || first.op != node.op || first.inputs != node.inputs ||
      first.outputs.size() != node.outputs.size()) {
    return node.outputs;
  }

  first.add_origins(node);
  return first.outputs;
}

}  // namespace headrace
