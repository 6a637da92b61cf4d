#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

void multiply_out_powers(Graph& graph, Node& node, const Target& target) {
  if (function_of(&node) != Function::power) {
    return;
  }

  const double exponent = number_of(node.inputs[1]).value_or(0);
  if ((exponent != 2 && exponent != 3) || !same_shape(node.inputs[0], node.output())) {
    return;
  }

  Replacement product(graph, node, target);
  const Term x = product.term(node.inputs[0]);
  product.finish(exponent == 2 ? x * x : x * x * x);
}

}  // namespace headrace
