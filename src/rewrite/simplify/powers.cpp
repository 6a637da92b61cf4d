#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

void multiply_out_powers(Graph& graph, Node& node) {
  if (function_of(&node) != Function::power) {
    return;
  }

  Value* base = node.inputs[0];
  const double exponent = number_of(node.inputs[1]).value_or(0);
  if ((exponent != 2 && exponent != 3) || !same_shape(base, node.output())) {
    return;
  }

  const Operator* multiply = graph.intern(Pointwise::of(Function::multiply, {base, base}));
  Value* rest =
      exponent == 2 ? base : graph.insert(&node, multiply, {base, base}, node.origins).output();
  graph.redefine(node, multiply, {rest, base});
}

}  // namespace headrace
