#pragma once

#include <memory>

#include "graph/expansion.h"
#include "graph/source.h"

namespace headrace {

/// An operator's type, after its domain if that is not the default one.
std::string qualified_type(const NodeSource& node);

/// Rewrites one graph while it is built, and when it is complete.
class Rewriter {
 public:
  virtual ~Rewriter() = default;

  /// The values to use for the outputs of a node that was just added. Simplifying at once lets each
  /// later node see all that can be known, so that a branch is built once, or not at all.
  virtual std::vector<Value*> simplify(Node& node) { return node.outputs; }

  virtual void finish() {}
};

/// Makes the rewriter of a graph or a subgraph. Without one, the graph stays as it is written.
using MakeRewriter = std::function<std::unique_ptr<Rewriter>(Graph&)>;

/// Many files leave their nodes unnamed, but a value always has a name.
const std::string& name_of(const NodeSource& node);

/// A node of the file, at the moment that it is imported.
struct ImportedNode {
  const NodeSource& source;
  const Definition& definition;
  const std::vector<Value*>& inputs;
  Origin& origin;

  /// The graph or subgraph that it is in, and the model's own.
  const GraphSource& graph;
  const GraphSource& outermost_graph;

  /// Gives it the registry's meaning, which must account for all its attributes.
  std::vector<Value*> expand(Scope& scope) const;
};

/// Gives some of the file's nodes another meaning than the registry has for them.
class Substitution {
 public:
  /// Whether it would take the node even if the registry lacked its operator.
  virtual bool covers(const NodeSource& node, int opset) const = 0;

  /// Adds what the node becomes, and returns a value for each of its outputs.
  virtual std::vector<Value*> import(Scope& scope, const ImportedNode& node) = 0;

 protected:
  ~Substitution() = default;
};

/// How many nodes need each operator that `registry` lacks, but for those that are covered.
std::map<std::string, std::size_t> count_missing_operators(const ModelSource& source,
                                                           const OperatorRegistry& registry,
                                                           const Substitution* substitution);

/// Checks a source and builds its graph. Throws one `UnsupportedError` that lists every operator
/// that `registry` lacks.
std::unique_ptr<Graph> import_graph(ModelSource source, const OperatorRegistry& registry,
                                    const MakeRewriter& make_rewriter = {},
                                    Substitution* substitution = nullptr);

}  // namespace headrace
