#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/formula.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

bool ends_by_quantizing(const Node& node) {
  return node.as<Pointwise>()->program().instructions().back().function == Function::quantize;
}

bool could_be_epilogue(const Node& node) {
  return std::ranges::any_of(node.inputs, [&](const Value* input) {
    return producer_as<TakesEpilogue>(input) != nullptr && input->is_used_only_by(node) &&
           same_shape(input, node.output());
  });
}

/// Bytes are the cheapest place to cut a chain, so one is joined there only if no product loses its
/// epilogue by that.
bool is_worth_joining_across_bytes(const Node& producer, const Node& node) {
  return !could_be_epilogue(producer) ||
         (!could_be_epilogue(node) && same_shape(producer.output(), node.output()));
}

bool absorb_one_producer(Graph& graph, Node& node, bool crosses_bytes) {
  // Absorbing what is repeated would compute each of its elements many times.
  for (const Value* input : node.inputs) {
    if (producer_as<Pointwise>(input) == nullptr || !input->is_used_only_by(node) ||
        is_repeated(input, node.output())) {
      continue;
    }

    if (ends_by_quantizing(*input->producer) &&
        !(crosses_bytes && is_worth_joining_across_bytes(*input->producer, node))) {
      continue;
    }

    Formula formula(node);
    formula.absorb_producer(input);
    if (std::optional<Formula::Compiled> joined = formula.compile()) {
      graph.redefine(node, graph.intern(Pointwise(joined->program)), std::move(joined->inputs));
      return true;
    }
  }
  return false;
}

}  // namespace

void fuse_pointwise(Graph& graph, Node& node, bool crosses_bytes) {
  // A value with two readers is absorbed too, once both have been.
  while (node.as<Pointwise>() != nullptr && absorb_one_producer(graph, node, crosses_bytes)) {
  }
}

}  // namespace headrace
