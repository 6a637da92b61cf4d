#include "rewrite/optimize.h"

#include "base/errors.h"
#include "rewrite/rewrites.h"

namespace headrace {
namespace {

template <class Rewrite>
void walk_forward(Graph& graph, const Rewrite& rewrite) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    try {
      rewrite(graph, node);
    } catch (Error& error) {
      add_context(error, node.describe());
      throw;
    }
  }
}

/// Meets the last node of a pattern first, and so the longest match.
template <class Rewrite>
void walk_backward(Graph& graph, const Rewrite& rewrite) {
  for (auto node = graph.nodes().end(); node != graph.nodes().begin();) {
    rewrite(graph, *--node);
  }
}

void simplify(Graph& graph, const Target& target) {
  graph.track_contents();
  DuplicateMerger duplicates;

  walk_forward(graph, [&](Graph& /*graph*/, Node& node) {
    graph.infer(node);

    Node* added = nullptr;
    if (!simplify_shape_arithmetic(graph, node, added) && !fold_constants(graph, node, target)) {
      duplicates.merge(graph, node);
    }
    if (added != nullptr) {
      duplicates.merge(graph, *added);
    }
  });
}

}  // namespace

void optimize(Graph& graph, const Target& target) {
  remove_dead_nodes(graph);
  simplify(graph, target);
  remove_dead_nodes(graph);

  walk_forward(graph, multiply_out_powers);
  walk_forward(graph, sink_expand);

  // These two match single functions, so they come before functions are joined into programs.
  walk_backward(graph, fuse_gelu);
  walk_forward(graph, fuse_normalization);

  walk_forward(graph, fuse_pointwise);
  walk_forward(graph, fuse_attention);
  walk_forward(graph, fuse_epilogue);
}

}  // namespace headrace
