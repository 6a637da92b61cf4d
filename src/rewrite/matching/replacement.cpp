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
  if (Node* last = result->producer;
      last != nullptr && last->outputs.size() == 1 && !result->is_used()) {
    graph_.redefine(node_, last->op, last->inputs);
    graph_.remove(*last);
  } else if (node_.output()->is_output) {
    graph_.redefine(node_, graph_.intern(Pointwise::cast_to(result->facts.dtype)), {result});
  } else {
    redirect({result});
  }
}

void Replacement::redirect(const std::vector<Value*>& results) {
  const std::vector<Value*> outputs = node_.outputs;

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    while (!outputs[index]->users.empty()) {
      Node& user = **outputs[index]->users.begin();
      std::vector<Value*> inputs = user.inputs;
      std::ranges::replace(inputs, outputs[index], results[index]);

      const Origin* main_origin = user.main_origin;
      graph_.redefine(user, user.op, std::move(inputs));
      user.main_origin = main_origin;
    }
  }
}

}  // namespace headrace
