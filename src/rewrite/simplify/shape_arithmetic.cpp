#include "base/elements.h"
#include "ops/shape/dimensions.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

// Exporters read a size from the nearest tensor that has it. That makes the tensor look as if it
// had one more user, which would keep it out of fusions, and gives each layer its own copy of the
// chain. A `Dimensions` node reads sizes only where they first arise.
Value* simplify_shape_arithmetic(Graph& graph, Node& node) {
  if (node.outputs.size() != 1 || node.op->operation->has_effect()) {
    return nullptr;
  }

  const Facts& facts = node.output()->facts;
  if (!facts.contents || std::ranges::any_of(*facts.contents, &Dim::is_unknown)) {
    return nullptr;
  }

  if (are_numbers(*facts.contents)) {
    return graph.add_constant(
        make_tensor(facts.dtype, to_shape(*facts.shape), to_integers(*facts.contents)));
  }

  std::vector<Value*> inputs;
  const Dimensions dimensions(facts, inputs);
  return graph.insert(&node, graph.intern(dimensions), std::move(inputs), node.origins).output();
}

}  // namespace headrace
