#pragma once

#include "graph/source.h"
#include "headrace/model.h"
#include "headrace/summary.h"

// What can be told of a model without loading it, and so of one that does not load.

namespace headrace {

/// How many nodes need each operator that Headrace and the plugins lack.
Summary::Counts count_unsupported_operators(ModelSource source, const LoadOptions& options);

/// The model with the calls of its functions inlined, under the names that a load gives.
ModelSource without_functions(ModelSource source, const LoadOptions& options);

/// The outermost graph's nodes that its outputs need, with functions inlined, in an order that they
/// can run in.
std::vector<NodeSource> list_needed_nodes(ModelSource source, const LoadOptions& options);

}  // namespace headrace
