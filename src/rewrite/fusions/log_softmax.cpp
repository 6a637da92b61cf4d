#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"

// Finds `y - log(sum(exp(y)))`, where y is `x - max(x)`. The kernel takes fewer passes, and keeps
// the small terms that this sum rounds away beside its 1.

namespace headrace {

void fuse_log_softmax(Graph& graph, Node& node, const Target& target) {
  if (function_of(&node) != Function::subtract) {
    return;
  }

  const Node* shift = produced_by(node.inputs[0], Function::subtract);
  const Node* logarithm = produced_by(node.inputs[1], Function::logarithm);
  if (shift == nullptr || logarithm == nullptr) {
    return;
  }

  const auto peak = reduced_by(shift->inputs[1], Reduction::maximum);
  const auto sum = reduced_by(logarithm->inputs[0], Reduction::sum);
  const Node* powers = sum ? produced_by(sum->input, Function::exponential) : nullptr;
  if (!peak || powers == nullptr || peak->input != shift->inputs[0] ||
      powers->inputs[0] != node.inputs[0] || peak->end_axis != peak->first_axis + 1 ||
      sum->first_axis != peak->first_axis || sum->end_axis != peak->end_axis) {
    return;
  }

  const auto axis = static_cast<std::int64_t>(peak->first_axis);
  Replacement fused(graph, node, target);
  fused.finish(fused.term(peak->input).apply("LogSoftmax", {}, {{"axis", axis}}));
}

}  // namespace headrace
