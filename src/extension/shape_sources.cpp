#include "extension/shape_sources.h"

#include <algorithm>

#include "base/data_types.h"

namespace headrace {
namespace {

/// A vector of floats may be a Resize's scales, but a position embedding is work like any other.
bool may_decide_shape(const Value* value) {
  const Facts& facts = value->facts;
  return !is_floating(facts.dtype) || !facts.shape || facts.shape->size() <= 1;
}

}  // namespace

bool has_added_effect(const Graph& graph, const Origin& origin) {
  for (auto node = graph.nodes().rbegin();
       node != graph.nodes().rend() && node->origins.front() == &origin; ++node) {
    if (node->op->operation->has_effect()) {
      return true;
    }
  }
  return false;
}

void ShapeSources::enter(const ImportedNode& node) {
  // Another subgraph may have used the same names.
  for (const std::string& output : node.source.outputs) {
    bases_.erase(output);
  }
  for (const GraphSource& subgraph : node.source.subgraphs) {
    for (const ValueInfo& input : subgraph.inputs) {
      bases_.erase(input.name);
    }
  }
}

ShapeSources::Basis ShapeSources::basis_of(const ImportedNode& node) const {
  if (node.source.domain.empty() && (node.source.type == "Shape" || node.source.type == "Size")) {
    return Basis::sizes;
  }

  Basis basis = Basis::constants;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    if (const auto found = bases_.find(node.source.inputs[index]); found != bases_.end()) {
      basis = std::max(basis, found->second);
    } else if (node.inputs[index] != nullptr && !node.inputs[index]->is_constant()) {
      return Basis::data;
    }
  }
  return basis;
}

bool ShapeSources::add(const Graph& graph, const ImportedNode& node,
                       const std::vector<Value*>& outputs) {
  const Basis basis = basis_of(node);
  if (basis == Basis::data || has_added_effect(graph, node.origin) ||
      (basis == Basis::sizes && !std::ranges::all_of(outputs, may_decide_shape))) {
    return false;
  }

  for (const std::string& output : node.source.outputs) {
    if (!output.empty()) {
      bases_[output] = basis;
    }
  }
  return true;
}

}  // namespace headrace
