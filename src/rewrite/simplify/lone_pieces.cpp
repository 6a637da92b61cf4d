#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

Value* find_lone_piece(const Node& node) {
  // Without a rank, the node still has its axis to check.
  return is_standard(node, "Concat") && node.inputs.size() == 1 && node.inputs[0]->facts.shape
             ? node.inputs[0]
             : nullptr;
}

}  // namespace headrace
