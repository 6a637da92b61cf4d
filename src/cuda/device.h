#pragma once

#include "lowering/emit/kernel_registry.h"
#include "runtime/device/device.h"

// All that the rest of the library knows of CUDA. A build without it has absent.cpp behind this.

namespace headrace::cuda {

inline constexpr std::string_view device_name = "cuda";

/// Throws `UnsupportedError` if there is no such GPU, or no driver.
const Device& find_gpu(int ordinal, const Device& host);

void register_kernels(KernelRegistry& registry);

}  // namespace headrace::cuda
