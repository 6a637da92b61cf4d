#pragma once

#include <optional>

#include "base/load_threads.h"
#include "lowering/emit/registries.h"
#include "runtime/device/host.h"

namespace headrace {

/// Every built-in operator, converter and kernel.
const Registries& builtin_registries();

const Host& host_device();

/// How many threads a model gets that asks for so many, or by default all.
int granted_threads(std::optional<int> wanted);

/// From the host's pool.
LoadThreads lend_threads(int count);

/// Throws an `InputError` that lists the devices there are.
const Device& find_device(std::string_view name);

}  // namespace headrace
