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

/// Checks a source and builds its graph. Throws one `UnsupportedError` that lists every operator
/// that `registry` lacks.
std::unique_ptr<Graph> import_graph(ModelSource source, const OperatorRegistry& registry,
                                    const MakeRewriter& make_rewriter = {});

}  // namespace headrace
