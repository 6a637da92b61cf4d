#include "cuda/device.h"

namespace headrace::cuda {

const Device& find_gpu(int /*ordinal*/, const Device& /*host*/) {
  fail<UnsupportedError>(
      "this build of Headrace has no CUDA device; build it with the CMake option HEADRACE_CUDA=ON");
}

void register_kernels(KernelRegistry& /*registry*/) {}

}  // namespace headrace::cuda
