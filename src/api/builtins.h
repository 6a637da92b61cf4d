#pragma once

#include "lowering/registries.h"

namespace headrace {

/// Every built-in operator, converter and kernel.
const Registries& builtin_registries();

/// Throws an `InputError` that lists the devices there are.
const Device& find_device(std::string_view name);

}  // namespace headrace
