#pragma once

#include "lowering/emit/registries.h"
#include "ops/pointwise/term.h"

namespace headrace {

/// Another way to compute a node's result, written in `Term`s as an expansion is. Its nodes go in
/// front of the old one, and small constant work is folded.
class Replacement final : private Scope {
 public:
  Replacement(Graph& graph, Node& node, const Target& target)
      : graph_(graph), node_(node), target_(target), expansion_(*this, definition_, {}, nullptr) {}

  Term term(Value* value) { return {expansion_, value}; }

  Term apply(const Operator* op, std::vector<Value*> inputs) {
    return term(add_node(op, std::move(inputs), nullptr, 1).front());
  }

  template <InternalOperation T>
  Term apply(const T& operation, std::vector<Value*> inputs) {
    return apply(graph_.intern(operation), std::move(inputs));
  }

  /// Puts `result` in the place of the node's output. The node may be gone afterwards.
  void finish(Value* result);

  /// The same for each of its outputs, none of which may be the graph's.
  void redirect(const std::vector<Value*>& results);

  std::vector<Value*> add_node(const Operator* op, std::vector<Value*> inputs, const Origin* origin,
                               std::size_t output_count) override;

 private:
  Graph& graph() override { return graph_; }

  const OperatorRegistry& registry() const override { return target_.registries.operators; }

  Graph& graph_;
  Node& node_;
  const Target& target_;
  Attributes attributes_;
  Definition definition_{.attributes = attributes_};
  Expansion expansion_;
};

}  // namespace headrace
