#pragma once

#include "lowering/emit/registries.h"

namespace headrace {

/// Enters every built-in operator.
void register_operators(Registries& registries);

}  // namespace headrace
