#include "cuda/status.h"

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

CurrentGpu::CurrentGpu(int ordinal) : ordinal_(ordinal) {
  check(cudaGetDevice(&outer_), "find the current GPU");
  check(cudaSetDevice(ordinal), "select the GPU");
}

CurrentGpu::~CurrentGpu() {
  if (outer_ != ordinal_) {
    static_cast<void>(cudaSetDevice(outer_));
  }
}

}  // namespace headrace::cuda
