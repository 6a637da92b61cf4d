#pragma once

#include "ops/pointwise/term.h"

namespace headrace {

/// Applies an operator of the default domain with the node's own attributes, as that opset defines
/// it. Those that it reads count as read.
inline Term forward_to(std::string_view type, int opset, Expansion& node,
                       std::vector<Value*> inputs) {
  Definition standard = node.definition();
  standard.domain = {};
  standard.type = type;
  standard.opset = opset;

  Value* result = node.apply(standard, std::move(inputs)).front();
  node.definition().read_names = standard.read_names;
  return {node, result};
}

}  // namespace headrace
