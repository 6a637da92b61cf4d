#pragma once

#include "lowering/registries.h"

namespace headrace {

/// Every built-in operator, converter and kernel.
const Registries& builtin_registries();

}  // namespace headrace
