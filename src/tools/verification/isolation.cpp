#include "tools/verification/isolation.h"

#include <algorithm>
#include <set>

#include "graph/import.h"
#include "graph/source_order.h"

namespace headrace::tools {
namespace {

/// Searches back from the nodes that make the wanted values, and stops at each available one.
std::set<std::string> find_nearest(const GraphSource& graph, std::span<const std::string> wanted,
                                   std::span<const ValueInfo> available) {
  std::map<std::string_view, const NodeSource*> producers;
  for (const NodeSource& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      producers.emplace(output, &node);
    }
  }

  std::set<std::string> nearest;
  std::set<std::string_view> seen;
  std::vector<std::string_view> pending(wanted.begin(), wanted.end());

  while (!pending.empty()) {
    const NodeSource& node = *producers.at(pending.back());
    pending.pop_back();

    for (const std::string_view name : names_read_by(node)) {
      if (!producers.contains(name) || !seen.insert(name).second) {
        continue;
      }
      if (std::ranges::contains(available, name, &ValueInfo::name)) {
        nearest.emplace(name);
      } else {
        pending.push_back(name);
      }
    }
  }
  return nearest;
}

}  // namespace

Isolation isolate(ModelSource source, std::span<const std::string> wanted,
                  std::span<const ValueInfo> available) {
  const std::set<std::string> given = find_nearest(source.graph, wanted, available);
  const auto as_computed = [&](const std::string& name) {
    return given.contains(name) ? name + " (as computed)" : name;
  };

  for (NodeSource& node : source.graph.nodes) {
    // One without a name goes by its first output's.
    node.name = name_of(node);
    std::ranges::transform(node.outputs, node.outputs.begin(), as_computed);
  }
  std::ranges::copy_if(available, std::back_inserter(source.graph.inputs),
                       [&](const ValueInfo& value) { return given.contains(value.name); });

  Isolation isolation{std::move(source), {given.begin(), given.end()}};
  std::ranges::transform(wanted, std::back_inserter(isolation.results), as_computed);
  return isolation;
}

}  // namespace headrace::tools
