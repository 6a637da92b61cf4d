#pragma once

#include "extension/external.h"

namespace headrace {

struct GuessedRule {
  ExternalRule rule;

  /// As in `MockedNode`.
  std::string_view shaped_by;
};

/// A rule for a node whose operator has none: each output is as the file's annotation says, and
/// where that is silent, like the first input. `inputs` begin with the node's own.
GuessedRule guess_rule(Scope& scope, const ImportedNode& node, const std::vector<Value*>& inputs);

}  // namespace headrace
