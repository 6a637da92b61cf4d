#include "rewrite/matching/replacement.h"

#include "rewrite/matching/rewrites.h"

namespace headrace {

std::vector<Value*> Replacement::add_node(const Operator* op, std::vector<Value*> inputs,
                                          const Origin* /*origin*/, std::size_t output_count) {
  Node& added = graph_.insert(&node_, op, std::move(inputs), node_.origins, output_count);
  const std::optional<std::vector<Value*>> constants = fold_constants(graph_, added, target_);
  if (!constants) {
    return added.outputs;
  }

  graph_.remove(added);
  return *constants;
}

void Replacement::finish(Value* result) {
  if (Node* last = result->producer) {
    graph_.redefine(node_, last->op, last->inputs);
    graph_.remove(*last);
  } else {
    graph_.redefine(node_, graph_.intern(Pointwise::cast_to(result->facts.dtype)), {result});
  }
}

}  // namespace headrace
