#include "rewrite/matching/rewrites.h"

namespace headrace {

void remove_dead_nodes(Graph& graph) {
  // Backwards, so that a node's users have gone by the time that it is looked at.
  for (auto kept = graph.nodes().end(); kept != graph.nodes().begin();) {
    Node& node = *std::prev(kept);
    if (Graph::is_dead(node)) {
      graph.remove(node);
    } else {
      --kept;
    }
  }
}

}  // namespace headrace
