#pragma once

#include "lowering/emit/registries.h"
#include "ops/pointwise/term.h"

namespace headrace {

/// Whether a node could compute these sizes. A symbol may belong to a value that a rewrite has
/// since removed.
bool can_be_computed(std::span<const Dim> sizes);

/// New nodes, written in `Term`s as an expansion is. Small constant work is folded.
class Insertion : private Scope {
 public:
  /// They go in front of `next`, or at the end if that is null.
  Insertion(Graph& graph, Node* next, std::vector<const Origin*> origins, const Target& target)
      : graph_(graph),
        next_(next),
        origins_(std::move(origins)),
        target_(target),
        expansion_(*this, definition_, {}, nullptr) {}

  /// In front of `next`, and on its behalf.
  Insertion(Graph& graph, Node& next, const Target& target)
      : Insertion(graph, &next, next.origins, target) {}

  Insertion(const Insertion&) = delete;
  Insertion& operator=(const Insertion&) = delete;
  virtual ~Insertion() = default;

  Graph& graph() override { return graph_; }

  Term term(Value* value);

  Term constant(const Tensor& tensor) { return term(graph_.add_constant(tensor)); }

  /// An int64 vector of sizes that `can_be_computed`.
  Term sizes(std::span<const Dim> sizes);

  Term apply(const Operator* op, std::vector<Value*> inputs) {
    return term(add_node(op, std::move(inputs), nullptr, 1).front());
  }

  template <InternalOperation T>
  Term apply(const T& operation, std::vector<Value*> inputs) {
    return apply(graph_.intern(operation), std::move(inputs));
  }

  std::vector<Value*> add_node(const Operator* op, std::vector<Value*> inputs, const Origin* origin,
                               std::size_t output_count) override;

 private:
  const OperatorRegistry& registry() const override { return target_.registries.operators; }

  Graph& graph_;
  Node* next_;
  std::vector<const Origin*> origins_;
  const Target& target_;
  Attributes attributes_;
  Definition definition_{.attributes = attributes_};
  Expansion expansion_;
};

/// Another way to compute a node's result. Its nodes go in front of the old one.
class Replacement final : public Insertion {
 public:
  Replacement(Graph& graph, Node& node, const Target& target)
      : Insertion(graph, node, target), node_(node) {}

  /// Puts `result` in the place of the node's output. The node may be gone afterwards.
  void finish(Value* result);

  /// The same for each of its outputs, none of which may be the graph's.
  void redirect(const std::vector<Value*>& results);

 private:
  Node& node_;
};

}  // namespace headrace
