#pragma once

#include "cuda/gpu.h"

namespace headrace::cuda {

/// Makes a kernel of the registry from one whose `launch` also takes a `GpuStream`, and is never
/// called for an empty output.
template <class Kernel>
class OnGpu : public Kernel {
 public:
  template <class Parameters>
  OnGpu(const Parameters& parameters, const Operands& operands)
      : Kernel(parameters, operands),
        gpu_(static_cast<const Gpu*>(operands.device)),
        is_empty_(operands.output().element_count() == 0) {}

  void launch(const Launch& launch) const {
    if (is_empty_) {
      return;
    }

    if (launch.stream != nullptr) {
      Kernel::launch(launch, static_cast<GpuStream&>(*launch.stream));
    } else {
      gpu_->run_now([&](GpuStream& stream) { Kernel::launch(launch, stream); });
    }
  }

 private:
  const Gpu* gpu_;
  bool is_empty_;
};

template <class Kernel, class Parameters>
void add_kernel(KernelRegistry& registry, const Primitive<Parameters>& primitive) {
  registry.add<OnGpu<Kernel>>(device_name, primitive);
}

void register_attention(KernelRegistry& registry);
void register_convolutions(KernelRegistry& registry);
void register_matmul(KernelRegistry& registry);
void register_movement(KernelRegistry& registry);
void register_pointwise(KernelRegistry& registry);
void register_rows(KernelRegistry& registry);

}  // namespace headrace::cuda
