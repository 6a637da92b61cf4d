#pragma once

#include "graph/variables.h"
#include "headrace/session.h"

// What `state=` means for a file. This is the one place that knows the names which exporters give
// to a decoder's KV cache.

namespace headrace {

struct FileState {
  std::vector<StatePair> pairs;

  /// A merged decoder's input that says whether there is a past.
  std::optional<ValueInfo> cache_switch{};
};

/// Takes the switch, if there is one, out of the graph's inputs.
FileState find_state(GraphSource& graph, const State& state);

/// Makes that input a constant, so that the other branch is never built.
void set_cache_switch(GraphSource& graph, const ValueInfo& input, const VariableLayout& layout,
                      bool has_past);

}  // namespace headrace
