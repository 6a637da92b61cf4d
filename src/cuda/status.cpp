#include "cuda/status.h"

#include <utility>

#include "base/errors.h"

namespace headrace::cuda {
namespace {

[[noreturn]] void report(bool lacks_memory, std::string_view library, std::string_view action,
                         std::string_view reason) {
  const std::string message = fmt::format("{} could not {}: {}", library, action, reason);
  if (lacks_memory) {
    throw OutOfMemory(message);
  }
  throw Error(message);
}

thread_local std::optional<int> innermost_gpu;

/// Through the runtime, since a library that is linked to the driver cannot load without one.
template <class Function>
Function* find_in_driver(const char* name) {
  constexpr unsigned interface_version = 12'000;

  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, interface_version, cudaEnableDefault,
                                         nullptr),
        "find a function of the driver");
  if (function == nullptr) {
    fail<UnsupportedError>("NVIDIA's driver lacks {}", name);
  }
  return reinterpret_cast<Function*>(function);
}

/// The runtime can only select a GPU, which makes a context there. The driver can also select none.
struct ContextFunctions {
  decltype(cuCtxGetCurrent)* get = find_in_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set = find_in_driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const ContextFunctions& context_functions() {
  static const ContextFunctions functions;
  return functions;
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) {
    // The runtime would give it again to whoever asks next.
    static_cast<void>(cudaGetLastError());
    report(status == cudaErrorMemoryAllocation, "CUDA", action, cudaGetErrorString(status));
  }
}

void check(cublasStatus_t status, std::string_view action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    report(status == CUBLAS_STATUS_ALLOC_FAILED, "cuBLASLt", action,
           cublasLtGetStatusString(status));
  }
}

void check(cudnnStatus_t status, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS) {
    report(status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
               status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
           "cuDNN", action, cudnnGetErrorString(status));
  }
}

CurrentGpu::CurrentGpu(int ordinal) {
  if (const CUresult status = context_functions().get(&outer_context_); status != CUDA_SUCCESS) {
    fail<Error>("CUDA could not find the current context: error {}", static_cast<int>(status));
  }
  check(cudaSetDevice(ordinal), "select the GPU");
  outer_ordinal_ = std::exchange(innermost_gpu, ordinal);
}

CurrentGpu::~CurrentGpu() {
  innermost_gpu = outer_ordinal_;
  static_cast<void>(context_functions().set(outer_context_));
}

std::optional<int> CurrentGpu::ordinal() {
  return innermost_gpu;
}

}  // namespace headrace::cuda
