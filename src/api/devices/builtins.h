#pragma once

#include "lowering/emit/registries.h"
#include "runtime/device/host.h"

namespace headrace {

/// Every built-in operator, converter and kernel.
const Registries& builtin_registries();

const Host& host_device();

/// Throws an `InputError` that lists the devices there are.
const Device& find_device(std::string_view name);

}  // namespace headrace
