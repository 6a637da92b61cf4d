#pragma once

#include "extension/external.h"
#include "headrace/mock.h"

namespace headrace {

/// The name of a stand-in's kernel, and the type of its operator.
inline constexpr std::string_view stand_in_kernel = "stand_in";

/// What a stand-in for the node waits for: its inputs, then what its subgraphs take from outside.
/// In place of a sequence or an optional value comes a scalar that depends on it.
std::vector<Value*> gather_dependencies(Scope& scope, const ImportedNode& node);

/// Adds the node that reads `inputs` and writes zeros, or else runs the mock's own kernel.
std::vector<Value*> add_stand_in(Scope& scope, const Origin& origin, const SharedNode& node,
                                 std::vector<Value*> inputs, ExternalRule rule, const Mock& mock);

/// Makes sequences and optional values of those outputs that the file annotates as such.
std::vector<Value*> wrap_as_annotated(Scope& scope, const ImportedNode& node,
                                      std::vector<Value*> outputs);

}  // namespace headrace
