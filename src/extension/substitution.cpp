#include "extension/substitution.h"

#include <algorithm>

#include "base/errors.h"
#include "extension/guessed_rule.h"
#include "extension/plugin_converter.h"
#include "extension/plugin_rule.h"
#include "extension/stand_in.h"

namespace headrace {
namespace {

constexpr std::string_view shaped_by_rule = "rule";

bool is_built_in(const Scope& scope, const Definition& definition) {
  return scope.registry().find(definition.domain, definition.type, definition.opset) != nullptr;
}

/// For a node that something else may compute, which can have attributes of its own.
std::vector<Value*> expand_unchecked(Scope& scope, const ImportedNode& node) {
  return Expansion::expand(scope, node.definition, node.inputs, &node.origin);
}

/// Makes a shadow of all that the node has been expanded to, and returns an origin for the rest.
Origin& cast_shadow(Scope& scope, const ImportedNode& node) {
  Origin& origin = *scope.graph().add_origin(node.origin);
  node.origin.is_shadow = true;
  return origin;
}

/// A stand-in is never sliced, which must not fail a node that states how to slice it.
void drop_slice_hints(const ImportedNode& node) {
  node.origin.slice_hints = {};
}

bool are_arrays(const std::vector<Value*>& values) {
  return std::ranges::all_of(
      values, [](const Value* value) { return value == nullptr || value->facts.is_array(); });
}

/// Whether there is any work to mock. An Identity has none.
bool computes(const ImportedNode& node, const std::vector<Value*>& outputs) {
  return std::ranges::any_of(
      outputs, [&](const Value* output) { return !std::ranges::contains(node.inputs, output); });
}

void refuse_subgraphs(const ImportedNode& node) {
  if (!node.source.subgraphs.empty()) {
    fail<UnsupportedError>("a plugin cannot run a node that has a subgraph");
  }
}

}  // namespace

bool NodeSubstitution::may_mock(const NodeSource& node) const {
  if (mock_ == nullptr) {
    return false;
  }

  const auto has = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::contains(names, name);
  };
  return !has(mock_->except_ops, node.type) && !has(mock_->except_ops, qualified_type(node)) &&
         !has(mock_->except_nodes, name_of(node));
}

bool NodeSubstitution::covers(const NodeSource& node, int opset) const {
  const extension::Operator* definition = plugins_.find_operator(node, opset);
  return node.attributes.contains(converter_attribute) || may_mock(node) ||
         (definition != nullptr && definition->converter);
}

std::vector<Value*> NodeSubstitution::import(Scope& scope, const ImportedNode& node) {
  shape_sources_.enter(node);

  if (const auto name = node.definition.find<std::string>(converter_attribute)) {
    return import_with_converter(scope, node, *name);
  }
  if (const auto* definition = plugins_.find_operator(node.source, node.definition.opset)) {
    return import_from_plugin(scope, node, *definition);
  }
  return is_built_in(scope, node.definition) ? import_built_in(scope, node)
                                             : import_unknown(scope, node);
}

std::vector<Value*> NodeSubstitution::import_with_converter(Scope& scope, const ImportedNode& node,
                                                            const std::string& name) const {
  const extension::Operator* named = plugins_.find_converter(name);
  if (named == nullptr) {
    fail<UnsupportedError>("it names the converter '{}', which no plugin has added", name);
  }
  refuse_subgraphs(node);

  const SharedNode described = describe_node(node, node.inputs);
  const auto add = [&](const Origin& origin, ExternalRule rule, bool operator_has_effect) {
    const bool has_effect = operator_has_effect || named->has_effect;
    return add_external_node(scope, origin, qualified_type(node.source), described->output_count,
                             node.inputs, std::move(rule),
                             plugin_converter(named->converter, described, has_effect), has_effect);
  };

  const extension::Operator* definition =
      plugins_.find_operator(node.source, node.definition.opset);
  if (definition == nullptr && is_built_in(scope, node.definition)) {
    std::vector<Value*> shadows = expand_unchecked(scope, node);
    const bool has_effect = has_added_effect(scope.graph(), node.origin);
    return add(cast_shadow(scope, node), copied_rule(node.inputs.size(), std::move(shadows)),
               has_effect);
  }

  const extension::Operator& ruling = definition == nullptr ? *named : *definition;
  return add(node.origin, plugin_rule(ruling, described, node.inputs), ruling.has_effect);
}

std::vector<Value*> NodeSubstitution::import_from_plugin(Scope& scope, const ImportedNode& node,
                                                         const extension::Operator& definition) {
  refuse_subgraphs(node);
  const SharedNode described = describe_node(node, node.inputs);
  ExternalRule rule = plugin_rule(definition, described, node.inputs);

  if (may_mock(node.source) && (mock_->override || !definition.converter)) {
    record(node, shaped_by_rule);
    return add_stand_in(scope, node.origin, described, node.inputs, std::move(rule), *mock_);
  }
  if (!definition.converter) {
    fail<UnsupportedError>("its plugin has no converter for it");
  }

  return add_external_node(scope, node.origin, qualified_type(node.source), described->output_count,
                           node.inputs, std::move(rule),
                           plugin_converter(definition.converter, described, definition.has_effect),
                           definition.has_effect);
}

std::vector<Value*> NodeSubstitution::import_built_in(Scope& scope, const ImportedNode& node) {
  // Control flow stays real, so that the nodes inside it are reached.
  if (mock_ == nullptr || !node.source.subgraphs.empty()) {
    return node.expand(scope);
  }

  std::vector<Value*> outputs;
  try {
    const bool may_override = mock_->override && may_mock(node.source);
    outputs = may_override ? expand_unchecked(scope, node) : node.expand(scope);
  } catch (const UnsupportedError&) {
    // The operator is there, but not for these types or attributes.
    if (!may_mock(node.source)) {
      throw;
    }
    drop_slice_hints(node);
    return import_unknown(scope, {node.source, node.definition, node.inputs,
                                  cast_shadow(scope, node), node.graph, node.outermost_graph});
  }

  if (!mock_->override || shape_sources_.add(scope.graph(), node, outputs) ||
      !may_mock(node.source) || !computes(node, outputs) || !are_arrays(node.inputs) ||
      !are_arrays(outputs)) {
    node.definition.require_all_read();
    return outputs;
  }

  record(node, shaped_by_rule);
  return add_stand_in(scope, cast_shadow(scope, node), describe_node(node, node.inputs),
                      node.inputs, copied_rule(node.inputs.size(), std::move(outputs)), *mock_);
}

std::vector<Value*> NodeSubstitution::import_unknown(Scope& scope, const ImportedNode& node) {
  const std::vector<Value*> inputs = gather_dependencies(scope, node);
  GuessedRule guess = guess_rule(scope, node, inputs);
  record(node, guess.shaped_by);

  return wrap_as_annotated(scope, node,
                           add_stand_in(scope, node.origin, describe_node(node, inputs), inputs,
                                        std::move(guess.rule), *mock_));
}

void NodeSubstitution::record(const ImportedNode& node, std::string_view shaped_by) {
  drop_slice_hints(node);

  if (recorded_.insert(&node.source).second) {
    mocked_.push_back({node.origin.name, qualified_type(node.source), std::string(shaped_by)});
  }
}

}  // namespace headrace
