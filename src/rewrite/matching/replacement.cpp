#include "rewrite/matching/replacement.h"

#include "base/elements.h"
#include "ops/shape/dimensions.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

bool can_be_computed(std::span<const Dim> sizes) {
  return all_symbols_of(sizes, [](const Value* value) { return !value->is_removed; });
}

Term Insertion::term(Value* value) {
  // The float32 that stood for it while the graph was built may be gone, or come later.
  if (value != nullptr) {
    value->widened = nullptr;
  }
  return {expansion_, value};
}

Term Insertion::sizes(std::span<const Dim> sizes) {
  if (are_numbers(sizes)) {
    return constant(make_tensor(DataType::int64, {std::ssize(sizes)}, to_integers(sizes)));
  }

  std::vector<Value*> inputs;
  const Dimensions dimensions({.dtype = DataType::int64,
                               .shape = Dims{std::ssize(sizes)},
                               .contents = Contents(sizes.begin(), sizes.end())},
                              inputs);
  return apply(dimensions, std::move(inputs));
}

std::vector<Value*> Insertion::add_node(const Operator* op, std::vector<Value*> inputs,
                                        const Origin* /*origin*/, std::size_t output_count) {
  Node& added = graph_.insert(next_, op, std::move(inputs), origins_, output_count);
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
    graph().redefine(node_, last->op, last->inputs);
    graph().remove(*last);
  } else if (node_.output()->is_output) {
    graph().redefine(node_, graph().intern(Pointwise::cast_to(result->facts.dtype)), {result});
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
      graph().redefine(user, user.op, std::move(inputs));
      user.main_origin = main_origin;
    }
  }
}

}  // namespace headrace
