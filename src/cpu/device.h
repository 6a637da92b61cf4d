#pragma once

#include "lowering/kernel_registry.h"
#include "runtime/device.h"

namespace headrace::cpu {

const Device& device();

void register_kernels(KernelRegistry& registry);

}  // namespace headrace::cpu
