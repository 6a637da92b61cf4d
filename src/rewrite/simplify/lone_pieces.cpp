#include "rewrite/matching/rewrites.h"

namespace headrace {

Value* find_lone_piece(const Node& node) {
  const bool is_concat = node.op->domain.empty() && node.op->type == "Concat";

  // Without a rank, the node still has its axis to check.
  return is_concat && node.inputs.size() == 1 && node.inputs[0]->facts.shape ? node.inputs[0]
                                                                             : nullptr;
}

}  // namespace headrace
