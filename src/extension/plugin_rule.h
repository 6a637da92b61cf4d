#pragma once

#include "extension/external.h"

namespace headrace {

/// The rule that a plugin's type and shape rules make together.
ExternalRule plugin_rule(const extension::Operator& definition, const SharedNode& node,
                         const std::vector<Value*>& inputs);

}  // namespace headrace
