#include "lowering/lower.h"
#include "rewrite/rewrites.h"
#include "runtime/executor.h"

namespace headrace {
namespace {

/// Folding is for the values that rules and other rewrites want to see. Work on weights is constant
/// too, but lowering puts it in the load stage anyway, where a view costs no copy.
constexpr std::int64_t most_folded_elements = 4096;

bool can_fold(const Node& node) {
  const auto is_constant = [](const Value* input) {
    return input == nullptr || input->is_constant();
  };
  const auto is_small = [](const Value* output) {
    return output->facts.has_fixed_shape() &&
           product(*output->facts.shape).value() <= most_folded_elements;
  };

  return !node.op->operation->has_effect() && std::ranges::all_of(node.inputs, is_constant) &&
         std::ranges::all_of(node.outputs, is_small);
}

}  // namespace

bool fold_constants(Graph& graph, Node& node, const Target& target) {
  if (!can_fold(node)) {
    return false;
  }

  Region region{.nodes = {&node}};
  for (Value* output : node.outputs) {
    region.outputs.push_back({.value = output});
  }

  const LoadedProgram program(lower(region, target), target.device);
  std::vector<CallOutput> results(node.outputs.size());
  Executor(program).run({}, results);

  for (std::size_t index = 0; index < results.size(); ++index) {
    graph.replace_uses(node.outputs[index], graph.add_constant(results[index].tensor));
  }
  return true;
}

}  // namespace headrace
