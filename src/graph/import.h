#pragma once

#include <memory>

#include "graph/expansion.h"
#include "graph/source.h"

namespace headrace {

/// An operator's type, after its domain if that is not the default one.
std::string qualified_type(const NodeSource& node);

/// Checks a source and builds its graph. Throws one `UnsupportedError` that lists every operator
/// that `registry` lacks.
std::unique_ptr<Graph> import_graph(ModelSource source, const OperatorRegistry& registry);

}  // namespace headrace
