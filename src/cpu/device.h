#pragma once

#include "cpu/simd/targets.h"
#include "lowering/emit/kernel_registry.h"
#include "runtime/device/host.h"

namespace headrace::cpu {

const Host& device();

void register_kernels(KernelRegistry& registry);

}  // namespace headrace::cpu
