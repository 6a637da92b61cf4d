#include "tools/survey.h"

#include <set>

#include "api/devices/builtins.h"
#include "api/sessions/kv_cache.h"
#include "extension/substitution.h"
#include "graph/functions.h"
#include "graph/source_order.h"
#include "lowering/emit/registries.h"

namespace headrace {
namespace {

/// Does what an `Engine` does before it imports the graph.
ModelSource prepare(ModelSource source, const LoadOptions& options) {
  source = without_functions(std::move(source), options);
  lay_out_variables(source.graph, find_state(source.graph, options.state).pairs,
                    options.state_prefix, options.outputs);
  return source;
}

}  // namespace

ModelSource without_functions(ModelSource source, const LoadOptions& options) {
  Plugins(options.plugins).override_functions(source);
  inline_functions(source, builtin_registries().operators);
  source.functions.clear();
  return source;
}

Summary::Counts count_unsupported_operators(ModelSource source, const LoadOptions& options) {
  source = prepare(std::move(source), options);

  const Plugins plugins(options.plugins);
  const NodeSubstitution substitution(plugins, nullptr);
  return count_missing_operators(source, builtin_registries().operators, &substitution);
}

std::vector<NodeSource> list_needed_nodes(ModelSource source, const LoadOptions& options) {
  source = prepare(std::move(source), options);
  sort_nodes(source.graph);

  std::vector<std::string> outputs;
  std::ranges::transform(source.graph.outputs, std::back_inserter(outputs), &ValueInfo::name);

  // The search from the outputs would put one branch before the other, unlike the file.
  GraphSource needed = source.graph;
  select_outputs(needed, outputs, /*keeps_effects=*/false);

  std::set<std::vector<std::string>> results;
  for (const NodeSource& node : needed.nodes) {
    results.insert(node.outputs);
  }
  std::erase_if(source.graph.nodes,
                [&](const NodeSource& node) { return !results.contains(node.outputs); });
  return std::move(source.graph.nodes);
}

}  // namespace headrace
