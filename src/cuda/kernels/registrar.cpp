#include "cuda/kernels/registrar.h"

namespace headrace::cuda {

void register_kernels(KernelRegistry& registry) {
  register_attention(registry);
  register_convolutions(registry);
  register_matmul(registry);
  register_movement(registry);
  register_pointwise(registry);
  register_rows(registry);
}

}  // namespace headrace::cuda
