#include "lowering/lower.h"
#include "ops/quantized/quantize.h"
#include "rewrite/matching/rewrites.h"
#include "runtime/executor.h"

namespace headrace {
namespace {

/// A product may want their integers.
bool may_be_quantized_weights(const Node& node) {
  return node.as<Dequantize>() != nullptr && node.output()->facts.shape->size() > 1 &&
         product(*node.output()->facts.shape) != 1;
}

bool can_fold(const Node& node) {
  const auto is_constant = [](const Value* input) {
    return input == nullptr || input->is_constant();
  };
  const auto is_small = [](const Value* output) {
    return output->facts.has_fixed_shape() &&
           product(*output->facts.shape).value() <= most_folded_elements;
  };

  const Operation& operation = *node.op->operation;
  return !operation.has_effect() && !operation.is_dynamic() &&
         std::ranges::all_of(node.inputs, is_constant) &&
         std::ranges::all_of(node.outputs, is_small) && !may_be_quantized_weights(node);
}

}  // namespace

std::optional<std::vector<Value*>> fold_constants(Graph& graph, const Node& node,
                                                  const Target& target) {
  if (!can_fold(node)) {
    return std::nullopt;
  }

  GraphPart part{.nodes = {&node}};
  for (Value* output : node.outputs) {
    part.outputs.push_back({.value = output});
  }

  // Rounding would save nothing here.
  Target exact = target;
  exact.precision = DataType::float32;
  exact.allows_tf32 = false;

  const LoadedProgram program(lower(part, exact), target.device);
  std::vector<CallOutput> results(node.outputs.size());
  Executor(program).run({}, results);

  std::vector<Value*> constants;
  constants.reserve(results.size());
  for (const CallOutput& result : results) {
    constants.push_back(graph.add_constant(result.tensor));
  }
  return constants;
}

}  // namespace headrace
