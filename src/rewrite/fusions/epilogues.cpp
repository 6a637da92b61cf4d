#include <ranges>

#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/formula.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {

void fuse_epilogue(Graph& graph, Node& node) {
  if (node.as<Pointwise>() == nullptr) {
    return;
  }

  for (Value* input : node.inputs) {
    const Node* producer = input->producer;
    const auto* host = producer_as<TakesEpilogue>(input);

    // An epilogue starts from sums of 32 bits, and no operand may make its result larger than the
    // host's, at any call.
    if (host == nullptr || size_of(input->facts.dtype) != sizeof(float) ||
        !host->can_give(node.output()->facts.dtype) || !input->is_used_only_by(node) ||
        !same_shape(input, node.output())) {
      continue;
    }

    const Formula::Compiled epilogue = Formula(node).compile(input).value();
    if (const Operator* fused = host->with_epilogue(graph, *producer, epilogue.program)) {
      std::vector<Value*> inputs = producer->inputs;
      inputs.append_range(epilogue.inputs | std::views::drop(1));

      const Origin* main_origin = producer->main_origin;
      graph.redefine(node, fused, std::move(inputs));
      node.main_origin = main_origin;
      return;
    }
  }
}

}  // namespace headrace
